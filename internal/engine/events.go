package engine

import (
	"encoding/json"
	"runtime"

	"recua.dev/recua/api/v1alpha1"
)

type kvEvents struct {
	Enable    bool   `json:"enable_kv_cache_events,omitempty"`
	Publisher string `json:"publisher"`
	Endpoint  string `json:"endpoint"`
	Bind      bool   `json:"bind,omitempty"`
	Replay    string `json:"replay_endpoint"`
	Topic     string `json:"topic"`
}

// kvEventsConfig returns the value of --kv-events-config. The events hold the prompts' tokens and need no key, so an
// engine that listens on loopback publishes there too.
func kvEventsConfig(s Start, topic string) string {
	endpoint := func(host string, port int) string { return "tcp://" + hostPort(host, port) }
	e := kvEvents{
		Enable:    s.Spec.Engine.Type != v1alpha1.EngineSGLang,
		Publisher: "zmq",
		Endpoint:  endpoint("*", s.Ports.KVEvents),
		Replay:    endpoint("*", s.Ports.KVReplay),
		Topic:     "kv@" + hostPort(s.Address, s.Ports.Engine) + "@" + topic,
	}
	if isLoopback(s.Host) {
		e.Replay = endpoint(s.Host, s.Ports.KVReplay)
		switch {
		case s.Spec.Engine.Type == v1alpha1.EngineSGLang:
			e.Endpoint, e.Bind = endpoint(s.Host, s.Ports.KVEvents), true
		case runtime.GOOS == "linux":
			// vLLM binds only an endpoint that holds * or ::, and connects to any other. glibc reads this as plain IPv4.
			e.Endpoint = endpoint("::ffff:"+s.Host, s.Ports.KVEvents)
		}
	}
	text, _ := json.Marshal(e) // Strings and booleans always encode.
	return string(text)
}

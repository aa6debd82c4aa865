// Package engine knows the inference servers: what each can do, and how each is started. It does no I/O.
package engine

import (
	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

// Split is a protocol between a prefill and a decode replica.
type Split string

// The protocols of a split.
const (
	SplitNone Split = ""
	// SplitVLLM is two calls in sequence, joined by kv_transfer_params.
	SplitVLLM Split = "vllm"
	// SplitSGLang is two calls at once, joined by the bootstrap fields.
	SplitSGLang Split = "sglang"
)

// Selector is the way in which a request picks an adapter.
type Selector int

// The ways to pick an adapter.
const (
	NoAdapters Selector = iota
	// ByName sends the adapter's name as "model".
	ByName
	// BySuffix sends BASE:ADAPTER as "model", where BASE is the engine's name for the model.
	BySuffix
	// ByID adds "lora":[{"id":ID,"scale":1}], with the ID from the Replica's status. Every other adapter stays off.
	// While any is loaded, a request for the base model must add "lora":[{"id":0,"scale":0}]: without a list, llama.cpp
	// goes on from a prompt that it cached under an adapter.
	ByID
)

// Capabilities says what an engine can do.
type Capabilities struct {
	// Title is the engine's name in a sentence.
	Title string
	// Formats are the weights that it runs, the preferred first. Without any, it needs no source.
	Formats []source.Format

	MultiNode bool
	Ray       bool
	Split     Split
	KVEvents  bool

	Adapters Selector
	// LoadAdapter and UnloadAdapter are the routes that change adapters while the engine runs.
	LoadAdapter, UnloadAdapter string

	// ContinuousUsage and CacheSalt say whether requests may hold stream_options.continuous_usage_stats and cache_salt.
	ContinuousUsage bool
	CacheSalt       bool
	Metrics         bool
	// ReloadsTLS is true when the engine serves TLS and picks up a renewed certificate.
	ReloadsTLS bool
	// Keyless is true when the engine cannot demand a key.
	Keyless bool
}

// LiveAdapters reports whether adapters come and go without a restart.
func (c Capabilities) LiveAdapters() bool { return c.LoadAdapter != "" }

// A definition is all that is known about one engine.
type definition struct {
	Capabilities
	// programs are the names under which the engine may be installed.
	programs []string
	images   map[accelerator]string
	// reserved are the flags that users must leave to Recua.
	reserved []string
	// shapeFlags are the flags that, in a user's arguments, stand for tensor, pipeline and data parallelism.
	shapeFlags [3][]string
	check      func(v1alpha1.ReplicaSpec) error
	command    func(Start) Command
}

// Types lists the engines that run weights, in the order in which one is chosen for a Model that names none.
func Types() []v1alpha1.EngineType {
	return []v1alpha1.EngineType{v1alpha1.EngineLlamaCpp, v1alpha1.EngineVLLM, v1alpha1.EngineSGLang, v1alpha1.EngineTransformers}
}

func define(t v1alpha1.EngineType) (definition, bool) {
	switch t {
	case v1alpha1.EngineVLLM:
		return vllm(), true
	case v1alpha1.EngineSGLang:
		return sglang(), true
	case v1alpha1.EngineLlamaCpp:
		return llamaCpp(), true
	case v1alpha1.EngineTransformers:
		return transformers(), true
	case v1alpha1.EngineSim:
		return sim(), true
	case v1alpha1.EngineCustom:
		return custom(), true
	case v1alpha1.EngineNone:
		return none(), true
	}
	return definition{}, false
}

// Of returns what an engine can do; an empty or unknown type can do nothing. It allocates, so keep the result.
func Of(t v1alpha1.EngineType) Capabilities {
	d, _ := define(t)
	return d.Capabilities
}

// SplitOf returns the protocol that an engine with a user's arguments speaks. Only sim's depends on them.
func SplitOf(t v1alpha1.EngineType, args []string) Split {
	if protocol, _ := flagValue(args, simProtocolFlag); t == v1alpha1.EngineSim && protocol == string(SplitSGLang) {
		return SplitSGLang
	}
	return Of(t).Split
}

// Programs returns the names under which an engine may be installed, the preferred first.
func Programs(t v1alpha1.EngineType) []string {
	d, _ := define(t)
	return d.programs
}

// ReservedFlags returns the flags that Recua sets for an engine and refuses in engine.args.
func ReservedFlags(t v1alpha1.EngineType) []string {
	d, _ := define(t)
	return d.reserved
}

// HealthPath returns the route that answers 200 once the engine is ready.
func HealthPath(e v1alpha1.Engine) string {
	if e.HealthPath != "" {
		return e.HealthPath
	}
	return "/health"
}

// Fronted reports whether the launcher stands before the engine, to give it the TLS or the key that it lacks.
func Fronted(t v1alpha1.EngineType, tls bool) bool {
	c := Of(t)
	return t != v1alpha1.EngineNone && (c.Keyless || tls && !c.ReloadsTLS)
}

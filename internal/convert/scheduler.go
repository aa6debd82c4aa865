package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

const schedulerPath = "spec.router.scheduler"

// pickerConfig is what matters here of llm-d's EndpointPickerConfig, in any of its versions.
type pickerConfig struct {
	Plugins            []pickerPlugin `json:"plugins"`
	SchedulingProfiles []struct {
		Plugins []struct {
			PluginRef string `json:"pluginRef"`
		} `json:"plugins"`
	} `json:"schedulingProfiles"`
	FlowControl any `json:"flowControl"`
}

type pickerPlugin struct {
	Type       string `json:"type"`
	Name       string `json:"name"`
	Parameters struct {
		Mode string `json:"mode"`
		// Threshold counts characters in the profile handler, and is a fraction in other plugins.
		Threshold       *float64 `json:"threshold"`
		NonCachedTokens *int32   `json:"nonCachedTokens"`
		MaxConcurrency  *int32   `json:"maxConcurrency"`
	} `json:"parameters"`
}

var (
	cachePlugin = regexp.MustCompile(`prefix-cache`)
	loadPlugin  = regexp.MustCompile(`^(queue(-depth)?|kv-cache(-utilization)?|load-aware|active-request|token-load|running-requests-size|latency|no-hit-lru|lora-affinity)-scorer$`)
	// builtIn matches the plugins whose work the gateway always does.
	builtIn = regexp.MustCompile(`-(picker|handler|decider|producer|source|extractor|detector|policy|parser)$|^(prefill|decode)-filter$|^(tokenizer|model-server-protocol-metrics)$`)
)

// schedule sets the routing policy, precise mode and the split threshold.
func (l *llm) schedule() {
	r := &l.out.Routing
	if l.spec.Prefill != nil && !l.partial {
		r.SplitThreshold = new(int32(0))
	}
	if l.spec.Router == nil || l.spec.Router.Scheduler == nil {
		return
	}
	at, text := l.pickerText(l.spec.Router.Scheduler)
	var config pickerConfig
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		l.fail(at, "is not an EndpointPickerConfig (%v); mend its YAML", err)
	}
	if len(config.Plugins) == 0 {
		return
	}
	l.applyPlugins(at, config)
	if w := l.out.Workload; ptr.Deref(r.Precise, false) && !l.partial && (!engine.Of(w.Engine.Type).KVEvents || engine.ShapeOf(w).Data > 1) {
		r.Precise = nil
		l.warn(at, "precise routing is left out: it needs vLLM or SGLang without data parallelism; the gateway estimates the caches instead")
	}
}

// pickerText finds the scheduler's configuration: inline, in a ConfigMap, or on the command line of its container.
func (l *llm) pickerText(s *llmScheduler) (at, text string) {
	if s.Template != nil {
		l.note(schedulerPath+".template", "not needed: the gateway schedules, so there is no scheduler pod")
	}
	if s.Config != nil && s.Config.Inline != nil {
		text, isText := s.Config.Inline.(string)
		if !isText {
			text = string(encode(s.Config.Inline))
		}
		return schedulerPath + ".config.inline", text
	}
	if s.Config != nil && s.Config.Ref != nil {
		at, ref := schedulerPath+".config.ref", s.Config.Ref
		return at, l.configMapValue(at, ref.Name, cmp.Or(ref.Key, "epp"))
	}
	p := newPod(schedulerPath+".template", s.Template, mainContainer)
	for _, f := range parseFlags(slices.Concat(p.main.Command, p.main.Args)) {
		switch strings.ToLower(strings.ReplaceAll(f.name, "-", "")) {
		case "configtext":
			return p.mainAt, f.value()
		case "configfile":
			for _, m := range p.main.VolumeMounts {
				if v := p.volume(m.Name); v != nil && v.ConfigMap != nil && strings.HasPrefix(f.value(), m.MountPath) {
					return p.mainAt, l.configMapValue(p.mainAt, v.ConfigMap.Name, cmp.Or(m.SubPath, path.Base(f.value())))
				}
			}
			l.warn(p.mainAt, "the file %s cannot be read from here, so routing keeps its defaults; set routing.policy if they do not suit", f.value())
		}
	}
	return "", ""
}

func (l *llm) configMapValue(at, name, key string) string {
	for _, namespace := range append([]string{l.Namespace}, systemNamespaces...) {
		var c corev1.ConfigMap
		if d, found := l.sibling("", "ConfigMap", namespace, name); found && d.Decode(&c) == nil {
			if c.Data[key] == "" {
				l.fail(at, "the ConfigMap %s has no key %q; name one of %s", name, key, strings.Join(sortedKeys(c.Data), ", "))
			}
			return c.Data[key]
		}
	}
	l.warn(at, "the ConfigMap %s is not in the input, so routing keeps its defaults; add its file with another -f", name)
	return ""
}

// inUse leaves out the scorers and filters that no profile names.
func (c pickerConfig) inUse() []pickerPlugin {
	var named []string
	for _, profile := range c.SchedulingProfiles {
		for _, p := range profile.Plugins {
			named = append(named, p.PluginRef)
		}
	}
	return filter(c.Plugins, func(p pickerPlugin) bool {
		return len(named) == 0 || slices.Contains(named, cmp.Or(p.Name, p.Type)) || !strings.HasSuffix(p.Type, "-scorer") && !strings.HasSuffix(p.Type, "-filter")
	})
}

func (l *llm) applyPlugins(at string, config pickerConfig) {
	r := &l.out.Routing
	var byCache, byLoad bool
	var decided *int32
	for _, p := range config.inUse() {
		switch parameters := p.Parameters; {
		case cachePlugin.MatchString(p.Type):
			if byCache = true; strings.HasPrefix(p.Type, "precise-") || parameters.Mode == "cache_tracking" {
				r.Precise = new(true)
			}
		case p.Type == "session-affinity-scorer" || p.Type == "session-affinity-filter":
			byCache = true
			l.warn(at, "%s is left out: CacheAware keeps a conversation where its cache is, but follows no session header", p.Type)
		case loadPlugin.MatchString(p.Type):
			byLoad = true
		case strings.HasSuffix(p.Type, "profile-handler") && parameters.Threshold != nil:
			r.SplitThreshold = new(int32((min(max(*parameters.Threshold, 0), 1<<30) + 3) / 4))
		case p.Type == "prefix-based-pd-decider":
			decided = new(max(ptr.Deref(parameters.NonCachedTokens, 0), 0))
		case p.Type == "always-disagg-pd-decider":
			decided = cmp.Or(decided, new(int32(0)))
		case p.Type == "concurrency-detector" && ptr.Deref(parameters.MaxConcurrency, 0) > 0:
			r.MaxConcurrency = parameters.MaxConcurrency
		case !builtIn.MatchString(p.Type):
			l.warn(at, "the plugin %s is left out: Recua has nothing like it; check that you can do without", p.Type)
		}
	}
	switch r.SplitThreshold = cmp.Or(decided, r.SplitThreshold); {
	case byCache:
		r.Policy = v1alpha1.RoutingCacheAware
	case byLoad:
		r.Policy = v1alpha1.RoutingLeastLoad
	default:
		r.Policy = v1alpha1.RoutingRoundRobin
	}
	l.note(at, "became routing.policy %s, which needs no weights or tuning", r.Policy)
	if config.FlowControl != nil {
		l.warn(at, "flowControl is left out: the gateway always queues fairly; set routing.maxQueue, and the priority of Models and AccessPolicies")
	}
}

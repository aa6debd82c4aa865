package convert

import (
	"cmp"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"recua.dev/recua/internal/manifest"
)

const (
	kindService = "LLMInferenceService"
	kindConfig  = "LLMInferenceServiceConfig"
	// unknown stands, in a config that is converted by itself, for the name of the service that will use it.
	unknown = "recua-unknown-service"
)

var (
	// systemNamespaces are where KServe, Open Data Hub and OpenShift AI keep the configs that every namespace sees.
	systemNamespaces = []string{"kserve", "opendatahub", "redhat-ods-applications"}
	shippedConfig    = regexp.MustCompile(`(^|-)kserve-config-llm-`)
)

// config finds a config as KServe does: in the service's namespace, then in the system's.
func (c *converter) config(namespace, name string) (manifest.Document, bool) {
	for _, where := range append([]string{namespace}, systemNamespaces...) {
		if d, found := c.sibling(groupKServe, kindConfig, where, name); found {
			return d, true
		}
	}
	return manifest.Document{}, false
}

// automaticConfigs names the configs that KServe puts below a service of this shape.
func automaticConfigs(spec llmSpec) []string {
	shape := func(w *llmWorkload) string {
		switch {
		case w.Worker == nil:
			return "template"
		case w.Parallelism != nil && w.Parallelism.Pipeline != nil:
			return "worker-pipeline-parallel"
		}
		return "worker-data-parallel"
	}
	names := []string{shape(&spec.llmWorkload)}
	if spec.Prefill != nil {
		names = []string{"prefill-" + shape(spec.Prefill), "decode-" + names[0]}
	}
	if r := spec.Router; r != nil && r.Scheduler != nil && (r.Scheduler.Pool == nil || r.Scheduler.Pool.Ref == nil) {
		names = append(names, "scheduler")
	}
	if r := spec.Router; r != nil && r.Route != nil && (r.Route.HTTP == nil || len(r.Route.HTTP.Refs) == 0) {
		names = append(names, "router-route")
	}
	if spec.Tracing != nil {
		names = append(names, "tracing")
	}
	for i := range names {
		names[i] = "kserve-config-llm-" + names[i]
	}
	return names
}

// mergeLayers lays a service over its configs. Unlike any other field, a config's model name beats the service's.
func mergeLayers(configs []manifest.Document, own llmSpec) (merged llmSpec, err error) {
	for _, d := range configs {
		if merged, err = mergeSpecs(merged, peek[llmSpec](d).Spec); err != nil {
			return merged, err
		}
	}
	own.Model.Name = cmp.Or(merged.Model.Name, own.Model.Name)
	return mergeSpecs(merged, own)
}

// mergeSpecs merges pods as kubectl patch does, and all else by key. Other lists are replaced whole.
func mergeSpecs(base, over llmSpec) (merged llmSpec, err error) {
	text, err := jsonpatch.MergePatch(encode(tree(base)), encode(tree(over)))
	if err == nil {
		err = json.Unmarshal(text, &merged)
	}
	if err != nil {
		return merged, err
	}
	lower, upper := podsOf(&base), podsOf(&over)
	for place, target := range podsOf(&merged) {
		if lower[place] == nil || upper[place] == nil {
			continue
		}
		text, err := strategicpatch.StrategicMergePatch(encode(tree(lower[place])), encode(tree(upper[place])), corev1.PodSpec{})
		if *target = (corev1.PodSpec{}); err != nil {
			return merged, fmt.Errorf("%s: %w", place, err)
		}
		if err := json.Unmarshal(text, target); err != nil {
			return merged, err
		}
		keepOwnSource(target, upper[place])
	}
	if merged.Router != nil && over.Router != nil && over.Router.Scheduler != nil && over.Router.Scheduler.Config != nil {
		merged.Router.Scheduler.Config = over.Router.Scheduler.Config
	}
	return merged, nil
}

// keepOwnSource keeps a merged variable from having both a value and a valueFrom.
func keepOwnSource(merged, upper *corev1.PodSpec) {
	for i, c := range merged.Containers {
		if own, found := find(upper.Containers, func(own corev1.Container) bool { return own.Name == c.Name }); found {
			merged.Containers[i].Env = setEnv(c.Env, filter(own.Env, func(v corev1.EnvVar) bool { return v.Value != "" || v.ValueFrom != nil })...)
		}
	}
}

func podsOf(s *llmSpec) map[string]*corev1.PodSpec {
	pods := map[string]*corev1.PodSpec{"template": s.Template, "worker": s.Worker}
	if s.Prefill != nil {
		pods["prefill.template"], pods["prefill.worker"] = s.Prefill.Template, s.Prefill.Worker
	}
	if s.Router != nil && s.Router.Scheduler != nil {
		pods["router.scheduler.template"] = s.Router.Scheduler.Template
	}
	return pods
}

// templateData is what KServe's templates can read.
type templateData struct {
	metav1.ObjectMeta
	Spec         llmSpec
	GlobalConfig struct {
		SystemNamespace, IngressGatewayName, IngressGatewayNamespace string
		ModelBasedRoutingHeaderName, InferencePoolNamespacedName     string
		// EnableTLS stays false, since Recua gives engines its own certificates.
		EnableTLS bool
	}
}

var templateFunctions = template.FuncMap{
	"ChildName":        childName,
	"shutdownTimeout":  func(...any) int { return 40 },
	"kvTransferConfig": func(...any) string { return "" },
}

func childName(parent, suffix string) string {
	const hashLength = 2 * md5.Size
	if len(parent)+len(suffix) <= maxName || len(suffix)+hashLength > maxName {
		return parent + suffix
	}
	return fmt.Sprintf("%s%x%s", parent[:maxName-hashLength-len(suffix)], md5.Sum([]byte(parent)), suffix)
}

// render runs each string of a spec as a Go template.
func (in input) render(spec llmSpec, service metav1.ObjectMeta) llmSpec {
	data := templateData{ObjectMeta: service, Spec: spec}
	data.Namespace = cmp.Or(service.Namespace, in.Options.Namespace)
	data.Spec.Model.Name = cmp.Or(spec.Model.Name, service.Name)
	data.Spec.Parallelism = cmp.Or(spec.Parallelism, &llmParallelism{})
	if spec.Prefill != nil || service.Name == unknown {
		prefill := *cmp.Or(spec.Prefill, &llmWorkload{})
		prefill.Parallelism = cmp.Or(prefill.Parallelism, &llmParallelism{})
		data.Spec.Prefill = &prefill
	}
	global := &data.GlobalConfig
	global.SystemNamespace, global.IngressGatewayName, global.IngressGatewayNamespace = systemNamespaces[0], in.Gateway.Name, in.Gateway.Namespace
	global.ModelBasedRoutingHeaderName = "X-Gateway-Model-Name"
	global.InferencePoolNamespacedName = data.Namespace + "/" + childName(service.Name, "-inference-pool")

	rendered, err := recode[llmSpec](in.renderNode(tree(spec), "spec", &data))
	if err != nil {
		in.fail("spec", "%v", err)
	}
	return rendered
}

func (in input) renderNode(node any, at string, data *templateData) any {
	switch node := node.(type) {
	case map[string]any:
		for _, key := range sortedKeys(node) {
			node[key] = in.renderNode(node[key], at+"."+key, data)
		}
	case []any:
		for i, child := range node {
			node[i] = in.renderNode(child, item(at, cmp.Or(nameOf(child), fmt.Sprint(i))), data)
		}
	case string:
		if strings.Contains(node, "{{") {
			return in.renderText(node, at, data)
		}
	}
	return node
}

func nameOf(node any) string {
	fields, _ := node.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

func (in input) renderText(text, at string, data *templateData) string {
	var out strings.Builder
	t, err := template.New("").Funcs(templateFunctions).Option("missingkey=error").Parse(text)
	if err != nil && strings.Contains(text, `\"`) {
		// KServe runs the template over the spec's JSON, so some are written with its escapes.
		t, err = template.New("").Funcs(templateFunctions).Parse(strings.ReplaceAll(text, `\"`, `"`))
	}
	if err == nil {
		err = t.Execute(&out, data)
	}
	switch {
	case err == nil:
		return out.String()
	case data.Name == unknown && t != nil:
		return unknown
	case slices.ContainsFunc([]string{"spec.router.scheduler.template", "spec.router.scheduler.pool", "spec.router.scheduler.tokenizer"}, func(unused string) bool { return strings.HasPrefix(at, unused) }):
		return text
	}
	in.fail(at, "the Go template fails (%v); write the value out", strings.TrimPrefix(err.Error(), "template: :"))
	return text
}

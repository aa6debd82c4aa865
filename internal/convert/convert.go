// Package convert turns the manifests of KServe, MaaS, KubeBlocks, KubeRay and KubeAI into Recua's.
//
// Each foreign kind has a struct for a schema. A field that the struct lacks is an error. A field with a note or warn
// tag is not carried over, and the tag says why. Code carries over, or remarks on, every other field.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

// Options are what the manifests themselves do not tell.
type Options struct {
	// Namespace is that of objects that name none. It serves to resolve references, and is not written.
	Namespace string
	// Gateway is the one that KServe was set up to use. Default: kserve/kserve-ingress-gateway.
	Gateway v1alpha1.GatewayRef
	// Presets already exist, and stand in for configs that are not among the documents.
	Presets []v1alpha1.Preset
}

// Result is the outcome of a conversion.
type Result struct {
	// Documents are ours, and unchanged those of other kinds, in the order of the input.
	Documents []manifest.Document
	Notes     []Note
}

// Note says what became of a field that was not simply carried over.
type Note struct {
	manifest.Fault
	// Warning marks a difference in behaviour, or something left for the user to do.
	Warning bool
}

func (n Note) String() string {
	if n.Warning {
		return "warning: " + n.Error()
	}
	return "note: " + n.Error()
}

// Warnings counts the notes that are warnings.
func (r Result) Warnings() int {
	return len(filter(r.Notes, func(n Note) bool { return n.Warning }))
}

// kind is a foreign kind, with its versions from the newest.
type kind struct {
	group, name string
	versions    []string
	convert     func(input)
}

const (
	groupKServe = "serving.kserve.io"
	groupMaaS   = "maas.opendatahub.io"
)

func kinds() []kind {
	alpha, kserve := []string{"v1alpha1"}, []string{"v1alpha2", "v1alpha1"}
	return []kind{
		{groupKServe, kindConfig, kserve, convertConfig},
		{groupKServe, kindService, kserve, convertService},
		{groupMaaS, "ExternalModel", alpha, convertExternalModel},
		{groupMaaS, kindModelRef, alpha, convertModelRef},
		{groupMaaS, kindAuthPolicy, alpha, convertAuthPolicy},
		{groupMaaS, kindSubscription, alpha, convertSubscription},
		{"apps.kubeblocks.io", "Cluster", []string{"v1", "v1alpha1"}, convertCluster},
		{"operations.kubeblocks.io", "OpsRequest", alpha, convertOpsRequest},
		{"apps.kubeblocks.io", "OpsRequest", alpha, convertOpsRequest},
		{"ray.io", "RayCluster", []string{"v1", "v1alpha1"}, convertRayCluster},
		{"kubeai.org", "Model", []string{"v1"}, convertKubeAI},
	}
}

func typeOf(d manifest.Document) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(d.APIVersion, d.Kind)
}

func kindOf(d manifest.Document) (kind, bool) {
	return find(kinds(), func(k kind) bool { return k.group == typeOf(d).Group && k.name == d.Kind })
}

// Knows reports whether Convert replaces documents of this one's kind.
func Knows(d manifest.Document) bool {
	_, known := kindOf(d)
	return known
}

// converter holds one conversion.
type converter struct {
	Options
	documents []manifest.Document
	result    Result
	faults    []error
	// written maps each object of ours to the document that it came from.
	written map[string]manifest.Document
}

// Convert converts documents together, since they refer to each other. Its error joins every fault.
func Convert(documents []manifest.Document, options Options) (Result, error) {
	options.Namespace = cmp.Or(options.Namespace, "default")
	options.Gateway = cmp.Or(options.Gateway, v1alpha1.GatewayRef{Namespace: "kserve", Name: "kserve-ingress-gateway"})
	c := &converter{Options: options, documents: documents, written: map[string]manifest.Document{}}
	for _, d := range documents {
		in := input{Document: d, converter: c}
		switch k, known := kindOf(d); {
		case !known:
			in.passThrough()
		case !slices.Contains(k.versions, typeOf(d).Version):
			in.fail("apiVersion", "%s has no such version; use %s", d.Kind, strings.Join(k.versions, " or "))
		default:
			k.convert(in)
		}
	}
	if len(c.faults) > 0 {
		return Result{}, errors.Join(c.faults...)
	}
	return c.result, nil
}

// passThrough keeps a document as it is.
func (in input) passThrough() {
	in.result.Documents = append(in.result.Documents, in.Document)
	group := typeOf(in.Document).Group
	if slices.ContainsFunc(kinds(), func(k kind) bool { return k.group == group }) {
		in.warn("kind", "this %s is not converted and still needs its own controller; write a Model in its place, or keep that controller", in.Kind)
	}
	var role rbacv1.ClusterRole
	if group != rbacv1.GroupName || in.Decode(&role) != nil {
		return
	}
	for i, rule := range role.Rules {
		if slices.Contains(rule.Resources, "llminferenceservices") {
			in.warn(item("rules", i), "this grants nothing on Models; add the same rule for the resource models of the group %s", v1alpha1.GroupVersion.Group)
		}
	}
}

// siblings returns the documents of a group and kind.
func (c *converter) siblings(group, kind string) []manifest.Document {
	return filter(c.documents, func(d manifest.Document) bool { return d.Kind == kind && typeOf(d).Group == group })
}

// sibling finds a document that an object in a namespace refers to. A document without a namespace may be meant for any.
func (c *converter) sibling(group, kind, namespace, name string) (manifest.Document, bool) {
	named := filter(c.siblings(group, kind), func(d manifest.Document) bool { return d.Name == name })
	if d, found := find(named, func(d manifest.Document) bool { return c.sameNamespace(d.Namespace, namespace) }); found {
		return d, true
	}
	return find(named, func(d manifest.Document) bool { return d.Namespace == "" })
}

func (c *converter) sameNamespace(a, b string) bool {
	return cmp.Or(a, c.Namespace) == cmp.Or(b, c.Namespace)
}

func find[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func item[K int | string](path string, key K) string { return fmt.Sprintf("%s[%v]", path, key) }

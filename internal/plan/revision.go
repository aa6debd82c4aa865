package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// historyLimit is how many revisions are kept, beside those still in use.
const historyLimit = 10

// withWorkload returns s with the fields that make a revision taken from another: all that a running replica cannot change.
func withWorkload(s, from *v1alpha1.Settings) v1alpha1.Settings {
	out, from := *s.DeepCopy(), from.DeepCopy()
	out.Source, out.SourceSecret, out.ServedName = from.Source, from.SourceSecret, from.ServedName
	out.External, out.Routing.Precise = from.External, from.Routing.Precise
	out.Workload, out.Prefill = from.Workload, from.Prefill
	keepSize(out.Storage, s.Storage)
	if out.Prefill != nil {
		was := ptr.Deref(s.Prefill.DeepCopy(), v1alpha1.Prefill{})
		out.Prefill.Replicas, out.Prefill.Autoscaling = was.Replicas, was.Autoscaling
		keepSize(out.Prefill.Storage, was.Storage)
	}
	return out
}

func keepSize(storage, was *v1alpha1.Storage) {
	if storage != nil && was != nil {
		storage.Size = was.DeepCopy().Size
	}
}

// identity returns what a revision's hash covers, as a tree whose keys encode in order.
func identity(s *v1alpha1.Settings) map[string]any {
	sizeless := v1alpha1.Workload{Storage: &v1alpha1.Storage{}}
	fields := withWorkload(&v1alpha1.Settings{Workload: sizeless, Prefill: &v1alpha1.Prefill{Workload: sizeless}}, s)
	if !ptr.Deref(fields.Routing.Precise, false) {
		fields.Routing.Precise = nil
	}
	// Prefill repeats the storage that it would inherit in order to have a size of its own.
	if fields.Prefill != nil && reflect.DeepEqual(fields.Prefill.Storage, fields.Storage) {
		fields.Prefill.Storage = nil
	}
	var tree map[string]any
	_ = json.Unmarshal(encode(fields), &tree) // It was encoded a moment ago.
	return tree
}

// hash must give the same value in every release, or an upgrade of Recua would roll every Model.
func hash(s *v1alpha1.Settings) string {
	sum := sha256.Sum256(encode(identity(s)))
	return hex.EncodeToString(sum[:5])
}

// describeChange names the fields that differ between two identities, with the values of those that are plain.
func describeChange(path string, was, is map[string]any) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(is)))
	slices.Sort(keys)
	var changes []string
	for _, key := range slices.Compact(keys) {
		if reflect.DeepEqual(was[key], is[key]) {
			continue
		}
		switch value := is[key].(type) {
		case map[string]any:
			before, _ := was[key].(map[string]any)
			if inner := describeChange(path+key+".", before, value); len(inner) > 0 {
				changes = append(changes, inner...)
			} else {
				changes = append(changes, path+key)
			}
		case []any:
			changes = append(changes, path+key)
		case nil:
			changes = append(changes, path+key+" removed")
		default:
			// The query of a signed URL is a secret.
			text, _, _ := strings.Cut(fmt.Sprint(value), "?")
			changes = append(changes, path+key+"="+text)
		}
	}
	return changes
}

// history is a Model's revisions, the latest last.
type history []v1alpha1.Revision

func newHistory(revisions []v1alpha1.Revision) history {
	return slices.SortedFunc(slices.Values(revisions), func(a, b v1alpha1.Revision) int {
		return cmp.Or(cmp.Compare(a.Spec.Number, b.Spec.Number), cmp.Compare(a.Name, b.Name))
	})
}

func (h history) byHash(hash string) *v1alpha1.RevisionSpec {
	for i := range h {
		if h[i].Spec.Hash == hash {
			return &h[i].Spec
		}
	}
	return nil
}

func (h history) latest() *v1alpha1.RevisionSpec {
	if len(h) == 0 {
		return nil
	}
	return &h[len(h)-1].Spec
}

// with returns the history with a resolved revision as its latest. One that is known keeps what it resolved then.
func (h history) with(model *v1alpha1.Model, resolved v1alpha1.RevisionSpec) history {
	next := v1alpha1.Revision{ObjectMeta: ownedBy(model, model.Name+"-"+resolved.Hash), Spec: resolved}
	next.Labels[v1alpha1.LabelRevision] = resolved.Hash
	others := slices.Clone(h)
	if i := slices.IndexFunc(h, func(r v1alpha1.Revision) bool { return r.Spec.Hash == resolved.Hash }); i >= 0 {
		next, others = h[i], slices.Delete(others, i, i+1)
		next.Spec.Settings, next.Spec.Presets, next.Spec.Own = resolved.Settings, resolved.Presets, resolved.Own
	}
	switch last := h.latest(); {
	case last == nil:
		next.Spec.Number, next.Spec.Change = 1, "created"
	case last.Hash != resolved.Hash:
		next.Spec.Number = last.Number + 1
		next.Spec.Change = clipped(listed(describeChange("", identity(&last.Settings), identity(&resolved.Settings))))
	}
	return append(others, next)
}

// pinWeights records, for each revision that has none, the digest that one of its replicas resolved.
func (h history) pinWeights(replicas []v1alpha1.Replica) {
	for i := range replicas {
		if revision := h.byHash(replicas[i].Spec.Revision); revision != nil && revision.WeightsDigest == "" {
			revision.WeightsDigest = replicas[i].Status.WeightsDigest
		}
	}
}

// expired returns the revisions beyond the limit that nothing needs.
func (h history) expired(stable string, replicas []v1alpha1.Replica) []v1alpha1.Revision {
	var old []v1alpha1.Revision
	for _, revision := range h[:max(0, len(h)-historyLimit)] {
		runs := func(r *v1alpha1.Replica) bool { return r.Spec.Revision == revision.Spec.Hash }
		if revision.Spec.Hash != stable && find(replicas, runs) == nil {
			old = append(old, revision)
		}
	}
	return old
}

// changedFrom returns the revisions that are not stored as they are here.
func (h history) changedFrom(stored history) []v1alpha1.Revision {
	return slices.DeleteFunc(slices.Clone(h), func(r v1alpha1.Revision) bool {
		return sameJSON(&r.Spec, stored.byHash(r.Spec.Hash))
	})
}

// sameJSON compares values that hold pod templates, whose bytes the API server may order or escape in its own way.
func sameJSON[T any](a, b T) bool {
	if same(a, b) {
		return true
	}
	var x, y any
	return json.Unmarshal(encode(a), &x) == nil && json.Unmarshal(encode(b), &y) == nil && reflect.DeepEqual(x, y)
}

func ownedBy(model *v1alpha1.Model, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: model.Namespace,
		Name:      name,
		Labels:    map[string]string{v1alpha1.LabelModel: model.Name},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "Model", Name: model.Name, UID: model.UID, Controller: new(true),
		}},
	}
}

// Sources lists, once each, the weights and adapters that revisions name.
func Sources(revisions []v1alpha1.Revision) []string {
	var sources []string
	for i := range revisions {
		sources = append(sources, sourcesOf(&revisions[i].Spec.Settings)...)
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

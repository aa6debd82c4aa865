package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

func filesFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "a manifest, a folder of them, or - for standard input; may be repeated")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// item is one object of a manifest, with the place that it came from.
type item struct {
	object *unstructured.Unstructured
	from   manifest.Document
}

func (i item) isOur(kind string) bool {
	return i.object.GroupVersionKind() == v1alpha1.GroupVersion.WithKind(kind)
}

// rank orders items so that each finds what it refers to.
func (i item) rank() int {
	if i.object.GetKind() == "Namespace" {
		return -2
	}
	return slices.IndexFunc([]string{"Preset", "AccessPolicy", "APIKey", "Model", "Operation"}, i.isOur)
}

// load returns the objects of manifests, each with its namespace and in the order in which to apply them.
func (a *app) load(ctx context.Context, t *target, files []string) ([]item, error) {
	documents, err := interruptible(ctx, func() ([]manifest.Document, error) { return manifest.Read(files, a.In) })
	if err == nil {
		documents, err = a.convertForApply(ctx, t, documents)
	}
	if err != nil {
		return nil, err
	}
	var items []item
	var faults []error
	seen := map[string]manifest.Document{}
	for _, document := range documents {
		object, err := document.Object()
		if err == nil {
			err = a.place(t, item{object, document})
		}
		if err != nil {
			faults = append(faults, err)
			continue
		}
		id := object.GetNamespace() + "/" + title(object)
		if first, twice := seen[id]; twice && object.GetName() != "" {
			faults = append(faults, document.Fault("metadata.name", fmt.Sprintf("%s is also at %s:%d; rename or remove one", title(object), first.File, first.Line)))
		}
		seen[id] = document
		items = append(items, item{object, document})
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.rank(), b.rank()) })
	return items, errors.Join(faults...)
}

// place gives an item its namespace.
func (a *app) place(t *target, i item) error {
	if !i.from.Ours() {
		if t.Local && i.object.GetKind() == "Secret" {
			return i.from.Fault("kind", fmt.Sprintf("this machine has no Secrets; put each value in the file %s/NAMESPACE/%s/KEY", t.Home.Secrets(), i.object.GetName()))
		}
		namespaced, err := t.IsObjectNamespaced(i.object)
		if meta.IsNoMatchError(err) {
			return i.from.Fault("kind", fmt.Sprintf("%s has no kind %s of %s; remove it from the manifest", t, i.from.Kind, i.from.APIVersion))
		}
		if err != nil || !namespaced {
			return err
		}
	}
	namespace := cmp.Or(i.object.GetNamespace(), t.Namespace)
	if a.namespace != "" && namespace != a.namespace {
		return i.from.Fault("metadata.namespace", fmt.Sprintf("is %q, but the command says -n %s; leave out one of them", namespace, a.namespace))
	}
	i.object.SetNamespace(namespace)
	return nil
}

// title names an object for people, as in: model "qwen".
func title(object client.Object) string {
	kind := cmp.Or(object.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(object).Elem().Name())
	return fmt.Sprintf("%s %q", strings.ToLower(kind), cmp.Or(object.GetName(), object.GetGenerateName()))
}

// invalidFlags rewords the refusal of an object that was made from flags.
func invalidFlags(err error) error {
	return manifest.RewordInvalid(err, func(field, message string) error {
		return usageError{manifest.FieldError(field, message)}
	})
}

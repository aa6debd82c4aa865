package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/internal/manifest"
)

// FromCluster converts the live objects of a namespace, or of all when that is empty. It only reads. What they refer
// to is read too, but stays out of the result; of a Secret it reads the metadata alone.
func FromCluster(ctx context.Context, c client.Reader, list *client.ListOptions, options Options) (Result, error) {
	r := &liveReader{client: c}
	for _, k := range kinds() {
		if err := r.list(ctx, k, list); err != nil {
			return Result{}, err
		}
	}
	r.documents = slices.DeleteFunc(r.documents, unwanted)
	for _, d := range slices.Clone(r.documents) {
		if err := r.follow(ctx, d); err != nil {
			return Result{}, err
		}
	}
	result, err := Convert(r.documents, options)
	result.Documents = slices.DeleteFunc(result.Documents, func(d manifest.Document) bool { return slices.Contains(r.documents, d) })
	return result, err
}

type liveReader struct {
	client    client.Reader
	documents []manifest.Document
}

// list reads the newest version of a kind that the cluster serves, if it serves any.
func (r *liveReader) list(ctx context.Context, k kind, options *client.ListOptions) error {
	if k.name == "OpsRequest" {
		// A live request has been, or is being, carried out.
		return nil
	}
	for _, version := range k.versions {
		var objects unstructured.UnstructuredList
		objects.SetGroupVersionKind(schema.GroupVersionKind{Group: k.group, Version: version, Kind: k.name + "List"})
		if err := r.client.List(ctx, &objects, options); absent(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("listing %s: %w", k.name, err)
		}
		for i := range objects.Items {
			if err := r.add(&objects.Items[i], objects.Items[i].GroupVersionKind()); err != nil {
				return err
			}
		}
		break
	}
	return nil
}

func absent(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }

// unwanted is true for databases, and for the configs that KServe ships, whose place Recua's defaults take.
func unwanted(d manifest.Document) bool {
	return d.Kind == "Cluster" && addonOf(d) == "" || d.Kind == kindConfig && shippedConfig.MatchString(d.Name) && slices.Contains(systemNamespaces, d.Namespace)
}

func (r *liveReader) add(object client.Object, kind schema.GroupVersionKind) error {
	name := fmt.Sprintf("%s/%s/%s", kind.Kind, object.GetNamespace(), object.GetName())
	if slices.ContainsFunc(r.documents, func(d manifest.Document) bool { return d.File == name }) {
		return nil
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	text, err := yaml.Marshal(object)
	if err != nil {
		return err
	}
	documents, err := manifest.Parse(name, text)
	r.documents = append(r.documents, documents...)
	return err
}

// follow reads what a service or a config refers to. What is missing or forbidden, the conversion reports.
func (r *liveReader) follow(ctx context.Context, d manifest.Document) error {
	if typeOf(d).Group != groupKServe {
		return nil
	}
	o := peek[llmSpec](d)
	everywhere := append([]string{d.Namespace}, systemNamespaces...)
	var configs []manifest.Document
	for _, ref := range filter(o.Spec.BaseRefs, func(ref corev1.LocalObjectReference) bool { return !shippedConfig.MatchString(ref.Name) }) {
		found, err := r.get(ctx, typeOf(d).GroupVersion().WithKind(kindConfig), ref.Name, everywhere...)
		if configs = append(configs, found...); err != nil {
			return err
		}
	}
	spec, _ := mergeLayers(configs, o.Spec)
	core := corev1.SchemeGroupVersion
	if s := spec.Router; s != nil && s.Scheduler != nil && s.Scheduler.Config != nil && s.Scheduler.Config.Ref != nil {
		if _, err := r.get(ctx, core.WithKind("ConfigMap"), s.Scheduler.Config.Ref.Name, everywhere...); err != nil {
			return err
		}
	}
	accounts, err := r.get(ctx, core.WithKind("ServiceAccount"), cmp.Or(newPod("", spec.Template, "").spec.ServiceAccountName, "default"), d.Namespace)
	secrets := []corev1.ObjectReference{{Name: o.Metadata.Annotations[groupKServe+"/storageSecretName"]}}
	var account corev1.ServiceAccount
	if len(accounts) > 0 && accounts[0].Decode(&account) == nil {
		secrets = append(secrets, account.Secrets...)
	}
	for _, secret := range secrets {
		if err == nil && secret.Name != "" {
			_, err = r.get(ctx, core.WithKind("Secret"), secret.Name, d.Namespace)
		}
	}
	return err
}

// get returns the object from the first of the namespaces that has it, or none.
func (r *liveReader) get(ctx context.Context, kind schema.GroupVersionKind, name string, namespaces ...string) ([]manifest.Document, error) {
	for _, namespace := range namespaces {
		var object client.Object = &unstructured.Unstructured{}
		if kind.Kind == "Secret" {
			object = &metav1.PartialObjectMetadata{}
		}
		object.GetObjectKind().SetGroupVersionKind(kind)
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); absent(err) || apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading %s %s: %w", kind.Kind, name, err)
		}
		err := r.add(object, kind)
		return filter(r.documents, func(d manifest.Document) bool {
			return d.Kind == kind.Kind && d.Namespace == namespace && d.Name == name
		}), err
	}
	return nil, nil
}

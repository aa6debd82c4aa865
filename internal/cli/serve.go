package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
	"recua.dev/recua/internal/weights/source"
)

type serveOptions struct {
	waiting
	resourceFlags
	spec         v1alpha1.ModelSpec
	autoscaling  v1alpha1.Autoscaling
	name, engine string
	env          []string
	dryRun       bool
}

func newServe(a *app) *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve SOURCE [-- ENGINE-ARGUMENT...]",
		Short: "Serve a model, and wait until it answers",
		Long: `Creates a Model and waits until it answers. On this machine it first starts recua up, if none is running.

SOURCE is hf://org/repo[@revision][/file], s3://, oci://, https://, pvc://, file://, or a path on this machine.
The engine sim needs none. Serving the same source again changes only what the flags say.`,
		Example: `  recua serve hf://HuggingFaceTB/SmolLM2-135M-Instruct --name smol
  recua serve hf://Qwen/Qwen2.5-7B-Instruct --gpus 1 --min 0 --max 4 -- --max-model-len 8192
  recua serve --engine sim --replicas 3 --dry-run > sim.yaml`,
		Args: beforeDash(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			args, o.spec.Engine.Args = splitAtDash(cmd, args)
			return o.run(cmd.Context(), a, strings.Join(args, ""))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "the Model's name (default from the source)")
	flags.StringVar(&o.spec.ServedName, "served-name", "", `what clients send as "model" (default the name)`)
	flags.StringVar(&o.engine, "engine", "", "vllm, sglang, llamacpp, transformers or sim (default from the weights and resources)")
	flags.StringVar(&o.spec.Engine.Image, "image", "", "the engine's image, on Kubernetes")
	flags.StringVar(&o.spec.SourceSecret, "source-secret", "", "a Secret with the source's credentials, such as HF_TOKEN")
	flags.StringSliceVar(&o.spec.Presets, "preset", nil, "Presets to merge, in order")
	flags.StringArrayVar(&o.env, "env", nil, "a variable for the engine, as NAME=VALUE; may be repeated")
	countFlag(cmd, &o.spec.Replicas, "replicas", "copies of the model (default 1)")
	countFlag(cmd, &o.autoscaling.Min, "min", "autoscale down to this many replicas; 0 lets the Model go idle")
	countFlag(cmd, &o.autoscaling.Max, "max", "autoscale up to this many replicas")
	o.resourceFlags.addFlags(cmd)
	o.waiting.addFlags(cmd)
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the manifest, and start nothing")
	return cmd
}

func (o *serveOptions) run(ctx context.Context, a *app, location string) error {
	object, err := o.manifest(location, !a.namesCluster())
	if err != nil {
		return err
	}
	if object.SetNamespace(a.namespace); o.dryRun {
		return format("yaml").print(a.Out, object)
	}
	if !a.namesCluster() {
		if err := a.ensureUp(ctx); err != nil {
			return err
		}
	}
	t, err := a.connect()
	if err != nil {
		return err
	}
	object.SetNamespace(t.Namespace)
	if err := o.put(ctx, a, t, object); err != nil || o.noWait {
		return err
	}
	model, err := a.awaitModel(ctx, t, client.ObjectKeyFromObject(object), o.waiting)
	if err == nil {
		a.notef("\nTry it:\n  %s\n  %s", a.hint(t.Namespace, "chat", model.Name), curlLine(model))
	}
	return err
}

// manifest returns the Model that the flags describe, with no field that they leave out.
func (o *serveOptions) manifest(location string, local bool) (*unstructured.Unstructured, error) {
	spec, name := o.spec, cmp.Or(o.name, strings.ToLower(o.engine))
	var err error
	if spec.Engine.Env, err = parseEnv(o.env); err != nil {
		return nil, err
	}
	spec.Engine.Type, spec.Resources = v1alpha1.EngineType(strings.ToLower(o.engine)), o.requirements()
	if o.autoscaling != (v1alpha1.Autoscaling{}) {
		spec.Autoscaling = &o.autoscaling
	}
	if location != "" {
		from, err := parseSource(location, local)
		if err != nil {
			return nil, err
		}
		spec.Source, name = from.text, cmp.Or(o.name, from.Name())
	} else if spec.Engine.Type != v1alpha1.EngineSim && (len(spec.Presets) == 0 || o.name == "") {
		return nil, usagef("name a source, as in recua serve hf://org/repo; or try recua serve --engine sim, which needs none")
	}
	model := &v1alpha1.Model{Spec: spec}
	model.Name = name
	model.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Model"))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(model)
	return &unstructured.Unstructured{Object: content}, err
}

type typedSource struct {
	source.Source
	text string
}

// parseSource also takes the path of a file or folder, when the engines run on this machine.
func parseSource(text string, local bool) (typedSource, error) {
	if _, err := os.Stat(text); err == nil && local {
		if path, err := filepath.Abs(text); err == nil {
			text = "file://" + path
		}
	}
	parsed, err := source.Parse(text)
	if err != nil {
		return typedSource{}, usageError{err}
	}
	return typedSource{parsed, text}, nil
}

// put creates the Model. One of the same name and source gets the flags that were given and keeps all else.
func (o *serveOptions) put(ctx context.Context, a *app, t *target, object *unstructured.Unstructured) error {
	var old v1alpha1.Model
	location, _, _ := unstructured.NestedString(object.Object, "spec", "source")
	switch err := t.Get(ctx, client.ObjectKeyFromObject(object), &old); {
	case apierrors.IsNotFound(err):
		if err := t.send(ctx, object, false); err != nil {
			return invalidFlags(err)
		}
		a.notef("%s created", title(object))
		return nil
	case err != nil:
		return err
	case old.DeletionTimestamp != nil:
		return fmt.Errorf("%s %w", title(object), errBeingDeleted)
	case old.Spec.Source != location:
		return fmt.Errorf("%s exists with another source (%s); choose another --name, or change it with %s",
			title(object), cmp.Or(old.Spec.Source, "none"), a.hint(t.Namespace, "upgrade", old.Name, "--source", cmp.Or(location, "SOURCE")))
	}
	if err := unstructured.SetNestedField(object.Object, nil, "spec", "stopped"); err != nil {
		return err
	}
	patch, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	return invalidFlags(t.Patch(ctx, &old, client.RawPatch(types.MergePatchType, patch)))
}

func curlLine(model *v1alpha1.Model) string {
	// Nothing in a Request can fail to encode.
	body, _ := json.Marshal(chat.Request{Model: servedName(model), Messages: []chat.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 64})
	return shellJoin([]string{"curl", model.Status.URL + "/chat/completions", "-H", "Content-Type: application/json", "-d", string(body)})
}

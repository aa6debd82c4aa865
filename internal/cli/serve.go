package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/weights/source"
)

type serveOptions struct {
	waiting
	resourceFlags
	spec        v1alpha1.ModelSpec
	autoscaling v1alpha1.Autoscaling
	name        string
	env         []string
	dryRun      bool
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
	choiceFlag(cmd, &o.spec.Engine.Type, "engine", "vllm, sglang, llamacpp, transformers or sim (default from the weights and resources)",
		append(engine.Types(), v1alpha1.EngineSim)...)
	flags.StringVar(&o.spec.Engine.Image, "image", "", "the engine's image, on Kubernetes")
	flags.StringVar(&o.spec.SourceSecret, "source-secret", "", "a Secret with the source's credentials, such as HF_TOKEN")
	flags.StringSliceVar(&o.spec.Presets, "preset", nil, "Presets to merge, in order")
	flags.StringArrayVar(&o.env, "env", nil, "a variable for the engine, as NAME=VALUE; may be repeated")
	countFlag(cmd, &o.spec.Replicas, "replicas", "copies of the model (default 1)")
	countFlag(cmd, &o.autoscaling.Min, "min", "autoscale down to this many replicas; 0 lets the Model go idle")
	countFlag(cmd, &o.autoscaling.Max, "max", "autoscale up to this many replicas")
	o.resourceFlags.addFlags(cmd)
	o.waiting.addFlags(cmd)
	dryRunFlagFor(cmd, &o.dryRun, "print the manifest, and start nothing")
	return cmd
}

func (o *serveOptions) run(ctx context.Context, a *app, location string) error {
	model, err := o.model(location, !a.namesCluster())
	if err != nil {
		return err
	}
	if model.Namespace = a.namespace; o.dryRun {
		return format("yaml").print(a.Out, model)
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
	model.Namespace = t.Namespace
	if err := a.put(ctx, t, model); err != nil || o.noWait {
		return err
	}
	model, err = a.awaitModel(ctx, t, client.ObjectKeyFromObject(model), &o.waiting)
	if err == nil {
		a.notef("\nTry it:\n  %s\n  %s", a.hint(t.Namespace, "chat", model.Name), curlLine(model, t.needsKey()))
	}
	return err
}

// model returns the Model that the flags describe.
func (o *serveOptions) model(location string, local bool) (*v1alpha1.Model, error) {
	spec, name := o.spec, cmp.Or(o.name, string(o.spec.Engine.Type))
	var err error
	if spec.Engine.Env, err = parseEnv(o.env); err != nil {
		return nil, err
	}
	spec.Resources = o.requirements()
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
	if len(name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, usagef("--name %q is not valid; use at most 63 lower-case letters, digits, '-' and '.', and give any other name as --served-name", name)
	}
	model := &v1alpha1.Model{Spec: spec}
	model.Name = name
	model.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Model"))
	return model, nil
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
	} else if local && strings.IndexAny(text, "./~") == 0 {
		return typedSource{}, usagef("%w; name a file or folder of weights, or a source such as hf://org/repo", err)
	}
	parsed, err := source.Parse(text)
	if err != nil {
		return typedSource{}, usageError{err}
	}
	return typedSource{parsed, text}, nil
}

// put creates the Model. One of the same name and source gets the flags that were given and keeps all else.
func (a *app) put(ctx context.Context, t *target, model *v1alpha1.Model) error {
	var old v1alpha1.Model
	switch err := t.Get(ctx, client.ObjectKeyFromObject(model), &old); {
	case apierrors.IsNotFound(err):
		object, err := asWritten(model)
		if err == nil {
			err = t.send(ctx, object, false)
		}
		if err == nil {
			a.notef("%s created", title(model))
		}
		return invalidFlags(err)
	case err != nil:
		return err
	case old.DeletionTimestamp != nil:
		return fmt.Errorf("%s %w", title(model), errBeingDeleted)
	case old.Spec.Source != model.Spec.Source:
		return fmt.Errorf("%s exists with another source (%s); choose another --name, or change it with %s",
			title(model), cmp.Or(old.Spec.Source, "none"), a.hint(t.Namespace, "upgrade", old.Name, "--source", cmp.Or(model.Spec.Source, "SOURCE")))
	}
	patch, err := servePatch(model, &old)
	if err != nil {
		return err
	}
	return invalidFlags(t.Patch(ctx, &old, client.RawPatch(types.MergePatchType, patch)))
}

// servePatch starts a stopped Model, and changes its variables by name, where a merge patch would replace the list.
func servePatch(model, old *v1alpha1.Model) ([]byte, error) {
	if given := model.Spec.Engine.Env; len(given) > 0 {
		env := slices.Clone(old.Spec.Engine.Env)
		for _, v := range given {
			if i := slices.IndexFunc(env, func(have corev1.EnvVar) bool { return have.Name == v.Name }); i >= 0 {
				env[i] = v
			} else {
				env = append(env, v)
			}
		}
		model = model.DeepCopy()
		model.Spec.Engine.Env = env
	}
	object, err := asWritten(model)
	if err == nil {
		err = unstructured.SetNestedField(object.Object, nil, "spec", "stopped")
	}
	if err != nil {
		return nil, err
	}
	return object.MarshalJSON()
}

// asWritten returns a Model with no field that it leaves out.
func asWritten(model *v1alpha1.Model) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(model)
	return &unstructured.Unstructured{Object: content}, err
}

// needsKey is false only where callers are known to need no credential.
func (t *target) needsKey() bool {
	if !t.Local {
		return true
	}
	up, err := t.Home.Running()
	return err != nil || up.KeysRequired
}

func curlLine(model *v1alpha1.Model, withKey bool) string {
	// Nothing in a Request can fail to encode.
	body, _ := json.Marshal(chat.Request{Model: servedName(model), Messages: []chat.Message{{Role: "user", Content: "Hello"}}, MaxTokens: 64})
	line := shellJoin([]string{"curl", model.Status.URL + "/chat/completions", "-H", "Content-Type: application/json", "-d", string(body)})
	if withKey {
		line += ` -H "Authorization: Bearer $RECUA_API_KEY"`
	}
	return line
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// connectTo returns the target, and a Model in it that must exist.
func (a *app) connectTo(ctx context.Context, name string) (*target, *v1alpha1.Model, error) {
	t, err := a.connect()
	if err != nil {
		return nil, nil, err
	}
	model, err := t.model(ctx, name)
	return t, model, err
}

// model returns a Model by its name. The error for a missing one says which there are.
func (t *target) model(ctx context.Context, name string) (*v1alpha1.Model, error) {
	var model v1alpha1.Model
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		if err := t.Get(ctx, t.key(name), &model); !apierrors.IsNotFound(err) {
			return &model, err
		}
	}
	var list v1alpha1.ModelList
	// Without the right to list, the error is only less helpful.
	_ = t.List(ctx, &list, client.InNamespace(t.Namespace), client.Limit(20))
	var names []string
	for _, m := range list.Items {
		if servedName(&m) == name {
			return nil, fmt.Errorf("%q is a served name; commands take the Model's own name, %s", name, m.Name)
		}
		names = append(names, m.Name)
	}
	hint := "see recua list -A"
	if name == "model" || name == "models" {
		hint = "commands take the name alone, without kubectl's word for the kind"
	} else if len(names) > 0 {
		hint = "it has " + strings.Join(names, ", ")
	}
	return nil, fmt.Errorf("model %q not found in namespace %q of %s; %s", name, t.Namespace, t, hint)
}

// models returns the Models that names, or else a label selector, pick. All of them exist.
func (t *target) models(ctx context.Context, names []string, s selection) ([]v1alpha1.Model, error) {
	// A blank selector, as from a script's unset variables, would pick every Model.
	if (len(names) == 0) == (strings.TrimSpace(s.labels) == "") {
		return nil, usagef("name a Model, or pick some with -l, but not both")
	}
	if len(names) == 0 {
		list, err := t.listModels(ctx, s)
		if err == nil && len(list.Items) == 0 {
			err = fmt.Errorf("no Model in namespace %q has the labels %s; see recua list --show-labels", t.Namespace, s.labels)
		}
		return list.Items, err
	}
	var models []v1alpha1.Model
	for _, name := range names {
		model, err := t.model(ctx, name)
		if err != nil {
			return nil, err
		}
		models = append(models, *model)
	}
	return models, nil
}

// pick is models for a command that shows all Models when none is named.
func (s selection) pick(ctx context.Context, t *target, names []string) (*v1alpha1.ModelList, error) {
	if len(names) == 0 {
		return t.listModels(ctx, s)
	}
	if s.allNamespaces {
		return nil, usagef("a name means something only in one namespace; use -n in place of -A")
	}
	models, err := t.models(ctx, names, s)
	return &v1alpha1.ModelList{Items: models}, err
}

func (t *target) listModels(ctx context.Context, s selection) (*v1alpha1.ModelList, error) {
	list := &v1alpha1.ModelList{}
	options, err := s.options(t)
	if err != nil {
		return list, err
	}
	return list, t.List(ctx, list, options)
}

// partsOf selects the Replicas or Revisions of a Model.
func partsOf(model *v1alpha1.Model) []client.ListOption {
	return []client.ListOption{client.InNamespace(model.Namespace), client.MatchingLabels{v1alpha1.LabelModel: model.Name}}
}

// modelPhase is Pending also before the controller has seen the Model.
func modelPhase(model *v1alpha1.Model) v1alpha1.ModelPhase {
	return cmp.Or(model.Status.Phase, v1alpha1.ModelPending)
}

func servedName(model *v1alpha1.Model) string {
	if model.Status.Serving != nil {
		return model.Status.Serving.Name
	}
	return cmp.Or(model.Spec.ServedName, model.Name)
}

// engineName labels the simulator as such wherever it is shown.
func engineName(model *v1alpha1.Model) string {
	switch engine := cmp.Or(model.Status.Engine, model.Spec.Engine.Type); {
	case model.Spec.External != nil:
		return "external"
	case engine == v1alpha1.EngineSim:
		return "sim(simulated)"
	default:
		return string(engine)
	}
}

// readiness is ready/wanted replicas, with the prefill role after a plus sign.
func readiness(model *v1alpha1.Model) string {
	text := fmt.Sprintf("%d/%d", model.Status.ReadyReplicas, model.Status.DesiredReplicas)
	if prefill := model.Status.Prefill; prefill != nil {
		text += fmt.Sprintf("+%d/%d", prefill.ReadyReplicas, prefill.DesiredReplicas)
	}
	return text
}

// hint spells a command for the user to run next, aimed at the same place as this one.
func (a *app) hint(namespace string, words ...string) string {
	program := []string{"recua"}
	if a.plugin {
		program = []string{"kubectl", "recua"}
	}
	return shellJoin(slices.Concat(program, words,
		when(namespace != "default" || a.namespace != "", "-n", namespace),
		when(a.context != "", "--context", a.context),
		when(a.kubeconfig != "", "--kubeconfig", a.kubeconfig)))
}

// clusterHint is hint for a command that takes no namespace and must name its cluster.
func (a *app) clusterHint(t *target, words ...string) string {
	aimed := app{targetFlags: targetFlags{context: t.Context, kubeconfig: a.kubeconfig, plugin: a.plugin}}
	return aimed.hint("default", words...)
}

// shellJoin writes words so that a POSIX shell reads them back the same.
func shellJoin(words []string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:=@,+%"
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, safe) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// completeModels offers the names of Models for a command's first argument.
func (a *app) completeModels(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeMoreModels(cmd, args, prefix)
}

// completeMoreModels offers the names of Models that are not yet among the arguments.
func (a *app) completeMoreModels(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.complete(cmd, &v1alpha1.ModelList{}, args, prefix)
}

func (a *app) complete(cmd *cobra.Command, list client.ObjectList, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	var names []string
	if t, err := a.connect(); err == nil && t.List(ctx, list, client.InNamespace(t.Namespace)) == nil {
		names, _ = prepare(list)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, prefix) || slices.Contains(given, name)
	}), cobra.ShellCompDirectiveNoFileComp
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

// recent is how many operations and events describe shows.
const recent = 10

func newDescribe(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "describe NAME",
		Short:             "Show a Model's endpoints, replicas, resources, conditions and events",
		Example:           "  recua describe qwen",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.describe(cmd.Context(), args[0]) },
	}
}

// description is all that describe shows.
type description struct {
	model      *v1alpha1.Model
	replicas   []v1alpha1.Replica
	operations []v1alpha1.Operation
	claims     []corev1.PersistentVolumeClaim
}

func (a *app) describe(ctx context.Context, name string) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	replicas, err := t.replicasOf(ctx, model)
	if err != nil {
		return err
	}
	d := description{model: model, replicas: replicas.Items}
	// A user who may read Models but not these still gets the rest.
	var operations v1alpha1.OperationList
	if t.List(ctx, &operations, client.InNamespace(model.Namespace)) == nil {
		d.operations = oldestFirst(slices.DeleteFunc(operations.Items, func(op v1alpha1.Operation) bool { return op.Spec.Model != name }))
	}
	var claims corev1.PersistentVolumeClaimList
	if !t.Local && t.List(ctx, &claims, partsOf(model)...) == nil {
		d.claims = claims.Items
	}
	return d.print(a.Streams)
}

func (d description) print(s Streams) error {
	errs := []error{d.summary(s.Out)}
	section := func(title string, rows int, print func(io.Writer) error) {
		if rows > 0 {
			s.printf("\n%s:", title)
			errs = append(errs, print(s.Out))
		}
	}
	status := d.model.Status
	if failure := status.LastFailure; failure != nil {
		s.printf("\nLast failure (%s ago):\n  %s", age(failure.Time), failure.Message)
		for _, line := range failure.Log {
			s.printf("  | %s", line)
		}
	}
	section("Endpoints", len(status.URL), d.endpoints)
	section("Replicas", len(d.replicas), func(w io.Writer) error { return printReplicas(w, "  ", d.replicas, false) })
	section("Resources", len(d.workloads()), d.resources)
	section("Storage", len(d.claims), d.storage)
	section("Adapters", len(d.adapters()), d.printAdapters)
	section("Conditions", len(status.Conditions), d.conditions)
	section("Operations", len(d.operations), func(w io.Writer) error { return printOperations(w, "  ", last(d.operations, recent), false) })
	section("Events", len(status.Events), func(w io.Writer) error { return printEvents(w, "  ", last(status.Events, recent)) })
	return errors.Join(errs...)
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

// printFields writes names and values in two columns, leaving out those without a value.
func printFields(w io.Writer, fields [][2]string) error {
	out := newTable(w)
	for _, field := range fields {
		if field[1] != "" {
			out.row(field[0]+":", field[1])
		}
	}
	return out.flush()
}

func (d description) summary(w io.Writer) error {
	m := d.model
	var download, canary, external string
	if m.Status.Download != nil {
		download = downloaded(*m.Status.Download)
	}
	if serving := m.Status.Serving; serving != nil && serving.Canary != nil {
		canary = fmt.Sprintf("%d%% of requests go to revision %s until recua promote or recua rollback", serving.Canary.Percent, serving.Canary.Revision)
	}
	if m.Spec.External != nil {
		external = strings.Join(m.Spec.External.URLs, ", ")
	}
	return printFields(w, [][2]string{
		{"Name", m.Name},
		{"Namespace", m.Namespace},
		{"Labels", labels.Set(m.Labels).String()},
		{"Created", timeText(&m.CreationTimestamp)},
		{"Phase", string(modelPhase(m))},
		{"Message", m.Status.Message},
		{"Download", download},
		{"Ready", readiness(m)},
		{"Served name", servedName(m)},
		{"Source", m.Spec.Source},
		{"Servers", external},
		{"Engine", engineName(m)},
		{"Presets", strings.Join(m.Spec.Presets, ", ")},
		{"Autoscaling", bounds(m.Spec.Autoscaling)},
		{"Revision", m.Status.Revision},
		{"Canary", canary},
		{"Termination policy", string(cmp.Or(m.Spec.TerminationPolicy, v1alpha1.TerminationDelete))},
	})
}

func bounds(autoscaling *v1alpha1.Autoscaling) string {
	if autoscaling == nil {
		return ""
	}
	b := plan.BoundsOf(autoscaling, v1alpha1.RoleServe)
	return fmt.Sprintf("%d to %d replicas", b.Min, b.Max)
}

func (d description) endpoints(w io.Writer) error {
	out := newIndentedTable(w, "  ")
	out.row(d.model.Status.URL)
	for _, url := range d.model.Status.URLs {
		if url != d.model.Status.URL {
			out.row(url)
		}
	}
	return out.flush()
}

// workloads returns what each role and revision runs with, Presets included, or the Model's own fields while nothing runs.
func (d description) workloads() []v1alpha1.ReplicaSpec {
	var specs []v1alpha1.ReplicaSpec
	for _, replica := range d.replicas {
		same := func(s v1alpha1.ReplicaSpec) bool {
			return s.Role == replica.Spec.Role && s.Revision == replica.Spec.Revision
		}
		if !slices.ContainsFunc(specs, same) {
			specs = append(specs, replica.Spec)
		}
	}
	if len(specs) == 0 && d.model.Spec.External == nil {
		specs = append(specs, v1alpha1.ReplicaSpec{Revision: d.model.Status.Revision, Workload: d.model.Spec.Workload})
	}
	return specs
}

func (d description) resources(w io.Writer) error {
	out := newIndentedTable(w, "  ", "ROLE", "REVISION", "NODES", "REQUESTS", "LIMITS", "STORAGE", "IMAGE", "ARGS")
	for _, spec := range d.workloads() {
		var storage string
		if spec.Storage != nil && spec.Storage.Size != nil {
			storage = spec.Storage.Size.String()
		}
		out.row(string(spec.Role), spec.Revision, fmt.Sprint(*cmp.Or(spec.Nodes, new(int32(1)))), amounts(spec.Resources.Requests),
			amounts(spec.Resources.Limits), storage, spec.Engine.Image, shellJoin(spec.Engine.Args))
	}
	return out.flush()
}

func amounts(resources corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, new(resources[name])))
	}
	return strings.Join(parts, ",")
}

func (d description) storage(w io.Writer) error {
	out := newIndentedTable(w, "  ", "CLAIM", "STATE", "REQUESTED", "CAPACITY", "CLASS")
	for _, claim := range d.claims {
		out.row(claim.Name, string(claim.Status.Phase), claim.Spec.Resources.Requests.Storage().String(),
			claim.Status.Capacity.Storage().String(), *cmp.Or(claim.Spec.StorageClassName, new("")))
	}
	return out.flush()
}

func (d description) adapters() []v1alpha1.Adapter {
	if serving := d.model.Status.Serving; serving != nil {
		return serving.Adapters
	}
	return d.model.Spec.Adapters
}

func (d description) printAdapters(w io.Writer) error {
	loaded, failures := map[string]int{}, map[string]string{}
	for _, replica := range d.replicas {
		for _, adapter := range replica.Status.Adapters {
			if failures[adapter.Name] = cmp.Or(failures[adapter.Name], adapter.Error); adapter.Loaded {
				loaded[adapter.Name]++
			}
		}
	}
	out := newIndentedTable(w, "  ", "NAME", "SOURCE", "LOADED", "ERROR")
	for _, adapter := range d.adapters() {
		out.row(adapter.Name, adapter.Source, fmt.Sprintf("%d/%d", loaded[adapter.Name], len(d.replicas)), failures[adapter.Name])
	}
	return out.flush()
}

func (d description) conditions(w io.Writer) error {
	out := newIndentedTable(w, "  ", "TYPE", "STATUS", "AGE", "REASON", "MESSAGE")
	for _, c := range d.model.Status.Conditions {
		out.row(c.Type, string(c.Status), age(c.LastTransitionTime), c.Reason, c.Message)
	}
	return out.flush()
}

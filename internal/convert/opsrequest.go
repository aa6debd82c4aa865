package convert

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

// noOperation says, for each type of OpsRequest that has no Operation, what to do instead.
var noOperation = map[string]string{
	"Expose":     "set the Model's expose",
	"Switchover": "a Model has no primary to switch",
	"Backup":     "a Model holds no data; keep its manifest",
	"Restore":    "a Model holds no data; apply its manifest",
}

func convertOpsRequest(in input) {
	spec := peek[blocksOps](in.Document).Spec
	cluster, addon := cmp.Or(spec.ClusterName, spec.ClusterRef), "vllm"
	if d, found := in.sibling("apps.kubeblocks.io", "Cluster", in.Namespace, cluster); found {
		if addon = addonOf(d); addon == "" {
			in.passThrough()
			return
		}
	}
	o, ok := read[blocksOps](in)
	if !ok {
		return
	}
	var live struct {
		Status struct {
			Phase string `json:"phase"`
		} `json:"status"`
	}
	if in.Decode(&live) == nil && slices.Contains([]string{"Succeed", "Failed", "Cancelled", "Aborted"}, live.Status.Phase) {
		in.note("status.phase", "not converted: it has ended, and as an Operation it would run again")
		return
	}
	if cluster == "" {
		in.fail("spec", "it names no Cluster; add clusterName")
	}
	op := v1alpha1.OperationSpec{Model: validName(cluster), Force: spec.Force, Cancel: spec.Cancel}
	if spec.TimeoutSeconds != nil && *spec.TimeoutSeconds > 0 {
		op.Deadline = seconds(spec.TimeoutSeconds)
	}
	if spec.TTLSecondsAfterSucceed != nil && *spec.TTLSecondsAfterSucceed > 0 {
		op.TTL = seconds(spec.TTLSecondsAfterSucceed)
	}
	in.payload(spec, addon, &op)
	in.emit("Operation", in.metadata(o.Metadata), op)
}

func (in input) payload(spec blocksOps, addon string, op *v1alpha1.OperationSpec) {
	// one is true for a list that has exactly one component, which a Model is.
	one := func(field string, count int) bool {
		if count != 1 {
			in.fail("spec."+field, "must have one entry, since a Model is one component")
		}
		return count == 1
	}
	switch spec.Type {
	case "Restart", "Stop", "Start":
		op.Type = v1alpha1.OperationType(spec.Type)
	case "RebuildInstance":
		op.Type = v1alpha1.OperationRestart
		in.note("spec.type", "became Restart, since the nodes of a copy are replaced together")
	case "HorizontalScaling":
		if op.Type = v1alpha1.OperationScale; one("horizontalScaling", len(spec.HorizontalScaling)) {
			in.scale(spec.HorizontalScaling[0], addon, op)
		}
	case "VerticalScaling":
		if op.Type = v1alpha1.OperationResize; one("verticalScaling", len(spec.VerticalScaling)) {
			op.Resize = &spec.VerticalScaling[0].ResourceRequirements
		}
	case "VolumeExpansion":
		op.Type = v1alpha1.OperationExpandVolume
		if one("volumeExpansion", len(spec.VolumeExpansion)) && one("volumeExpansion[0].volumeClaimTemplates", len(spec.VolumeExpansion[0].VolumeClaimTemplates)) {
			op.ExpandVolume = &v1alpha1.ExpandVolume{Size: spec.VolumeExpansion[0].VolumeClaimTemplates[0].Storage}
		}
	case "Upgrade":
		op.Type, op.Upgrade = v1alpha1.OperationUpgrade, in.upgrade(spec)
	case "Reconfiguring":
		in.reconfigure(spec, op)
	default:
		in.fail("spec.type", "no Operation does %q; %s", spec.Type, cmp.Or(noOperation[spec.Type], "see docs/migrating.md for the types that convert"))
	}
}

// scale changes the nodes of the one copy, which is what vLLM's replicas are in KubeBlocks.
func (in input) scale(s blocksScaling, addon string, op *v1alpha1.OperationSpec) {
	const at = "spec.horizontalScaling[0]"
	change := max(s.ScaleOut.ReplicaChanges, int32(len(s.ScaleOut.OfflineInstancesToOnline))) - max(s.ScaleIn.ReplicaChanges, int32(len(s.ScaleIn.OnlineInstancesToOffline)))
	switch {
	case s.Replicas != nil && *s.Replicas == 0:
		op.Type = v1alpha1.OperationStop
	case addon == "ggml" && s.Replicas == nil:
		in.fail(at, "these replicas are whole copies, whose number is given outright; use recua scale --replicas")
	case addon == "ggml":
		op.Scale = &v1alpha1.Scale{Replicas: s.Replicas}
	case s.Replicas == nil && change == 0:
		in.fail(at, "changes nothing; give replicaChanges")
	default:
		if op.Scale = (&v1alpha1.Scale{Nodes: s.Replicas}); s.Replicas == nil {
			op.Scale.AddNodes = &change
		}
		in.note(at, "changes nodes, since these replicas are the shards of one copy; for more copies use scale.replicas")
	}
}

func (in input) upgrade(spec blocksOps) *v1alpha1.Upgrade {
	version := strings.TrimPrefix(spec.Upgrade.ClusterVersionRef, "vllm-")
	for _, c := range spec.Upgrade.Components {
		version = cmp.Or(c.ServiceVersion, version)
	}
	if version == "" {
		in.fail("spec.upgrade", "names no version; give serviceVersion, or use recua upgrade --image")
	}
	image := "docker.io/vllm/vllm-openai:v" + strings.TrimPrefix(version, "v")
	in.warn("spec.upgrade", "the version became the image %s; check that it exists and suits your GPUs", image)
	return &v1alpha1.Upgrade{Image: image}
}

// reconfigure takes a parameter in capitals for a variable, and any other for a flag of the engine.
func (in input) reconfigure(spec blocksOps, op *v1alpha1.OperationSpec) {
	at, all := "spec.reconfigures", spec.Reconfigures
	if spec.Reconfigure != nil {
		at, all = "spec.reconfigure", append(all, *spec.Reconfigure)
	}
	var parameters []blocksParameter
	for _, r := range all {
		parameters = append(parameters, r.Parameters...)
		for _, c := range r.Configurations {
			for _, key := range c.Keys {
				parameters = append(parameters, key.Parameters...)
			}
		}
	}
	change := &v1alpha1.Reconfigure{}
	var args []string
	for _, p := range parameters {
		switch {
		case p.Key == "MODEL_NAME":
			in.fail(at, "MODEL_NAME is the source here; use recua upgrade --source")
		case p.Value == nil && upperCase.MatchString(p.Key):
			change.UnsetEnv = append(change.UnsetEnv, p.Key)
		case p.Value == nil:
			change.Args = &args
		case p.Key == "EXTRA_ARGS":
			args, change.Args = append(args, in.blocksArgs(at, *p.Value, false).args...), &args
		case upperCase.MatchString(p.Key):
			change.Env = append(change.Env, corev1.EnvVar{Name: p.Key, Value: *p.Value})
		default:
			args, change.Args = append(args, strings.TrimSuffix("--"+strings.TrimLeft(p.Key, "-")+"="+*p.Value, "=true")), &args
		}
	}
	if len(parameters) == 0 {
		in.fail(at, "has no parameters; give some, or use recua configure")
	}
	if change.Args != nil {
		args = append([]string{}, args...)
		in.warn(at, "reconfigure.args replaces all of the engine's arguments; add those that should stay")
	}
	op.Type, op.Reconfigure = v1alpha1.OperationReconfigure, change
}

package convert

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

// openEnded is the most workers of a group that KubeRay would let grow without bound.
const openEnded = 100

type rayClusterSpec struct {
	HeadGroupSpec           rayHead    `json:"headGroupSpec"`
	WorkerGroupSpecs        []rayGroup `json:"workerGroupSpecs"`
	Suspend                 bool       `json:"suspend"`
	EnableInTreeAutoscaling bool       `json:"enableInTreeAutoscaling"`
	AutoscalerOptions       struct {
		IdleTimeoutSeconds *int32 `json:"idleTimeoutSeconds"`
		UpscalingMode      string `json:"upscalingMode"`
		Version            any    `json:"version" note:"Recua's controller does the scaling"`
		Resources          any    `json:"resources" note:"there is no autoscaler container"`
		Image              any    `json:"image" note:"there is no autoscaler container"`
		ImagePullPolicy    any    `json:"imagePullPolicy" note:"there is no autoscaler container"`
		SecurityContext    any    `json:"securityContext" note:"there is no autoscaler container"`
		Command            any    `json:"command" note:"there is no autoscaler container"`
		Args               any    `json:"args" note:"there is no autoscaler container"`
		Env                any    `json:"env" note:"there is no autoscaler container"`
		EnvFrom            any    `json:"envFrom" note:"there is no autoscaler container"`
		VolumeMounts       any    `json:"volumeMounts" note:"there is no autoscaler container"`
	} `json:"autoscalerOptions"`
	RayVersion               any `json:"rayVersion" note:"the image decides the version"`
	UpgradeStrategy          any `json:"upgradeStrategy" warn:"a change starts a new cluster and then stops the old; set rollout.maxSurge to 0 to stop it first"`
	ManagedBy                any `json:"managedBy" warn:"Recua's controller manages the cluster; for Kueue set gang"`
	HeadServiceAnnotations   any `json:"headServiceAnnotations" warn:"write a Service of your own for the head"`
	GCSFaultToleranceOptions any `json:"gcsFaultToleranceOptions" warn:"when the head is lost the whole cluster starts again, and running jobs are lost"`
	AuthOptions              any `json:"authOptions" warn:"the head's Service takes no token; remove ray.service, or guard it with a NetworkPolicy"`
	TLSOptions               any `json:"tlsOptions" warn:"Ray's own traffic is not encrypted; set Ray's TLS variables in engine.env"`
	NetworkPolicy            any `json:"networkPolicy" warn:"Recua writes its own NetworkPolicy; add yours beside it"`
	NetworkIsolation         any `json:"networkIsolation" warn:"Recua writes its own NetworkPolicy; add yours beside it"`
	IdleSuspend              any `json:"idleSuspend" warn:"the cluster starts; set stopped to keep it off"`
	IdleTerminationOptions   any `json:"idleTerminationOptions" warn:"idle workers go, but the head stays until recua stop"`
	HistoryServerOptions     any `json:"historyServerOptions" warn:""`
}

type rayNode struct {
	Template       corev1.PodTemplateSpec `json:"template"`
	RayStartParams map[string]string      `json:"rayStartParams"`
	Resources      map[string]string      `json:"resources"`
	Labels         map[string]string      `json:"labels"`
}

type rayHead struct {
	rayNode
	ServiceType    corev1.ServiceType `json:"serviceType"`
	Replicas       any                `json:"replicas" note:"there is one head"`
	HeadService    any                `json:"headService" warn:"write a Service of your own for the head"`
	EnableIngress  any                `json:"enableIngress" warn:"write an Ingress for the head's Service"`
	IngressOptions any                `json:"ingressOptions" warn:"write an Ingress for the head's Service"`
}

type rayGroup struct {
	rayNode
	GroupName          string `json:"groupName"`
	Replicas           int32  `json:"replicas"`
	MinReplicas        int32  `json:"minReplicas"`
	MaxReplicas        *int32 `json:"maxReplicas"`
	NumOfHosts         int32  `json:"numOfHosts"`
	IdleTimeoutSeconds *int32 `json:"idleTimeoutSeconds"`
	Suspend            bool   `json:"suspend"`
	Priority           int32  `json:"priority" warn:"Recua grows the group that fits the demand best"`
	LabelRefs          any    `json:"labelRefs" warn:"Ray gets no labels of the node; write fixed ones into startParams.labels"`
	ScaleStrategy      any    `json:"scaleStrategy" note:"Recua picks idle workers itself"`
}

func convertRayCluster(in input) {
	o, ok := read[rayClusterSpec](in)
	if !ok {
		return
	}
	spec := o.Spec
	ray := &v1alpha1.Ray{Service: new(true), IdleTimeout: seconds(spec.AutoscalerOptions.IdleTimeoutSeconds)}
	if t := spec.HeadGroupSpec.ServiceType; t != "" && t != corev1.ServiceTypeClusterIP {
		in.warn("spec.headGroupSpec.serviceType", "left out: the head's Service is inside the cluster; write a %s Service of your own", t)
	}
	if spec.AutoscalerOptions.UpscalingMode == "Conservative" {
		in.warn("spec.autoscalerOptions.upscalingMode", "left out: Recua adds all the workers that the demand needs at once; lower each group's max to bound that")
	}
	head := in.rayPod("spec.headGroupSpec", spec.HeadGroupSpec.rayNode)
	ray.StartParams, ray.CustomResources = in.rayParams("spec.headGroupSpec", spec.HeadGroupSpec.rayNode)
	var workers []*pod
	for i, g := range spec.WorkerGroupSpecs {
		at := item("spec.workerGroupSpecs", i)
		worker, group := in.rayPod(at, g.rayNode), in.rayGroup(at, g, spec.EnableInTreeAutoscaling)
		if slices.ContainsFunc(ray.WorkerGroups, func(other v1alpha1.RayWorkerGroup) bool { return other.Name == group.Name }) {
			in.fail(at+".groupName", "another group has this name; rename one")
		}
		group.Resources, worker.main.Resources = worker.main.Resources, corev1.ResourceRequirements{}
		workers, ray.WorkerGroups = append(workers, worker), append(ray.WorkerGroups, group)
	}
	w := workloadOf(head, workers...)
	for i, worker := range workers {
		ray.WorkerGroups[i].PodTemplate = inPlaceOf(w.PodTemplate, worker.template())
	}
	w.Engine.Type, w.Ray, w.Gang = v1alpha1.EngineNone, ray, gangOf(o.Metadata.Labels)
	in.emitModel(in.metadata(o.Metadata), v1alpha1.ModelSpec{Settings: v1alpha1.Settings{Workload: w}, Stopped: spec.Suspend})
}

// rayGroup sets the bounds. Without KubeRay's autoscaler a group stays at its replicas.
func (in input) rayGroup(at string, g rayGroup, autoscaled bool) v1alpha1.RayWorkerGroup {
	group := v1alpha1.RayWorkerGroup{Name: label(g.GroupName, 40), IdleTimeout: seconds(g.IdleTimeoutSeconds)}
	if group.Name != g.GroupName {
		in.note(at+".groupName", "renamed to %s", group.Name)
	}
	least, most := max(g.MinReplicas, 0), ptr.Deref(g.MaxReplicas, math.MaxInt32)
	switch {
	case least > most:
		in.fail(at+".minReplicas", "exceeds maxReplicas; lower it")
	case g.Suspend:
		least, most = 0, 0
		in.note(at+".suspend", "became max 0")
	case !autoscaled:
		least = min(max(g.Replicas, least), most)
		if least != most {
			in.note(at, "min and max are both %d, since enableInTreeAutoscaling is off; raise max to let the group grow", least)
		}
		most = least
	case most == math.MaxInt32:
		most = max(least, openEnded)
		in.warn(at+".maxReplicas", "a group needs a bound, and got %d; set max", most)
	}
	if autoscaled && g.Replicas > least {
		in.note(at+".replicas", "not needed: the group starts at min and grows with demand")
	}
	hosts := int64(max(g.NumOfHosts, 1))
	if hosts > 1 {
		in.warn(at+".numOfHosts", "min and max are multiplied by it, but workers come and go one by one; set min equal to max to keep whole slices")
	}
	group.Min, group.Max = int32(min(int64(least)*hosts, math.MaxInt32)), int32(min(int64(most)*hosts, math.MaxInt32))
	group.StartParams, group.CustomResources = in.rayParams(at, g.rayNode)
	return group
}

// rayPod takes the first container for Ray's, as KubeRay does.
func (in input) rayPod(at string, node rayNode) *pod {
	t, name := node.Template, ""
	if len(t.Spec.Containers) > 0 {
		name = t.Spec.Containers[0].Name
	}
	p := newPod(at+".template.spec", &t.Spec, name)
	p.labels, p.annotations = in.ownKeys(at+".template.metadata.labels", t.Labels), in.ownKeys(at+".template.metadata.annotations", t.Annotations)
	if t.Name+t.GenerateName+t.Namespace != "" {
		in.note(at+".template.metadata", "its name and namespace are not needed: Recua names its pods itself")
	}
	if len(p.main.Command)+len(p.main.Args) > 0 {
		in.warn(p.mainAt, "its command and args are left out: Recua runs ray start itself; move any set-up into an init container or the image")
	}
	if others := filter(p.main.Ports, func(port corev1.ContainerPort) bool {
		return !slices.Contains([]int32{6379, 8265, 10001, 8080}, port.ContainerPort)
	}); len(others) > 0 {
		in.warn(p.mainAt+".ports", "the head's Service has only the dashboard and client ports; for port %d write a Service and a NetworkPolicy", others[0].ContainerPort)
	}
	p.spec.InitContainers = slices.DeleteFunc(p.spec.InitContainers, func(c corev1.Container) bool {
		line := strings.Join(slices.Concat(c.Command, c.Args), " ")
		waits := strings.Contains(line, "RAY_IP") || strings.Contains(line, "ray health-check")
		if waits {
			in.note(item(p.at+".initContainers", c.Name), "not needed: a worker waits for the head by itself")
		}
		return waits
	})
	in.leaveToLauncher(p)
	return p
}

// rayParams reads rayStartParams as the shell that KubeRay gives them to would, and adds a node's resources and labels.
func (in input) rayParams(at string, node rayNode) (params map[string]string, custom map[string]resource.Quantity) {
	params, amounts := map[string]string{}, map[string]string{}
	for _, name := range sortedKeys(node.RayStartParams) {
		value, field := node.RayStartParams[name], at+".rayStartParams."+name
		if words, err := newShell(nil).split(value); err == nil && len(words) == 1 && !isJSON(value) && !strings.Contains(value, "$") {
			value = words[0]
		}
		var named map[string]json.Number
		switch {
		case slices.Contains([]string{"head", "address", "port", "block", "no-monitor", "node-ip-address", "dashboard-host", "dashboard-port",
			"ray-client-server-port", "metrics-export-port", "dashboard-agent-listen-port"}, name):
			in.note(field, "not needed: Recua sets it")
		case strings.Contains(value, "$"):
			in.warn(field, "left out: no shell expands it; write its value into startParams")
		case name == "resources" && json.Unmarshal([]byte(value), &named) == nil:
			for resource, amount := range named {
				amounts[resource] = amount.String()
			}
		default:
			params[name] = value
		}
	}
	maps.Copy(amounts, node.Resources)
	custom = map[string]resource.Quantity{}
	for _, name := range sortedKeys(amounts) {
		amount, err := manifest.ParseQuantity(amounts[name])
		flag := map[string]string{"cpu": "num-cpus", "gpu": "num-gpus", "memory": "memory", "object_store_memory": "object-store-memory"}[strings.ToLower(name)]
		switch {
		case err != nil:
			in.fail(at+".resources."+name, "%v", err)
		case flag != "" || strings.HasSuffix(name, "/gpu"):
			params[cmp.Or(flag, "num-gpus")] = strconv.FormatInt(amount.Value(), 10)
		default:
			custom[name] = amount
		}
	}
	labels := filter([]string{params["labels"]}, func(text string) bool { return text != "" })
	for _, key := range sortedKeys(node.Labels) {
		labels = append(labels, key+"="+node.Labels[key])
	}
	if len(labels) > 0 {
		params["labels"] = strings.Join(labels, ",")
	}
	return params, custom
}

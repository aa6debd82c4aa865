package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// Workload describes one copy of a model in one role.
type Workload struct {
	// Engine is the server that runs the model.
	Engine Engine `json:"engine,omitzero"`
	// Nodes is the number of pods or processes that make up one copy. Default: 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Nodes *int32 `json:"nodes,omitempty"`
	// Parallelism says how one copy is spread over its GPUs.
	Parallelism Parallelism `json:"parallelism,omitzero"`
	// Resources are those of each node.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// Ray makes the copy a Ray cluster.
	Ray *Ray `json:"ray,omitempty"`
	// Storage gives the weights a claim that outlives pods. Kubernetes only.
	Storage *Storage `json:"storage,omitempty"`
	// Gang has a batch scheduler place all nodes of a copy or none. Kubernetes only.
	Gang *Gang `json:"gang,omitempty"`
	// PodTemplate, with metadata and spec, is merged into each pod last. The engine's container is "main". Kubernetes only.
	// +kubebuilder:pruning:PreserveUnknownFields
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`
	// WorkerPodTemplate takes the place of podTemplate on every node but the leader. Kubernetes only.
	// +kubebuilder:pruning:PreserveUnknownFields
	WorkerPodTemplate *runtime.RawExtension `json:"workerPodTemplate,omitempty"`
}

// EngineType names an engine.
// +kubebuilder:validation:Enum=vllm;sglang;llamacpp;transformers;sim;custom;none
type EngineType string

// The engines.
const (
	EngineVLLM         EngineType = "vllm"
	EngineSGLang       EngineType = "sglang"
	EngineLlamaCpp     EngineType = "llamacpp"
	EngineTransformers EngineType = "transformers"
	// EngineSim is simulated: it runs no model.
	EngineSim EngineType = "sim"
	// EngineCustom is any OpenAI-compatible server.
	EngineCustom EngineType = "custom"
	// EngineNone is a bare Ray cluster.
	EngineNone EngineType = "none"
)

// Engine is the server that runs the model.
type Engine struct {
	// Type of engine. custom is any OpenAI-compatible server; sim is simulated and runs no model; none is a bare Ray
	// cluster. Default: chosen from the weights and resources.
	Type EngineType `json:"type,omitempty"`
	// Args are added after Recua's own arguments. They replace a Preset's.
	Args []string `json:"args,omitempty"`
	// Env is as a container's, and merges with a Preset's by name.
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty"`
	// Image holds the engine. Kubernetes only. Default: a pinned one for each engine.
	Image string `json:"image,omitempty"`
	// Command starts a custom engine, which is ready once its health path answers 200; $(HOST), $(PORT), $(MODEL_NAME)
	// and $(MODEL_PATH) expand. For another engine it replaces only the program, and Recua's arguments follow.
	Command []string `json:"command,omitempty"`
	// HealthPath is where a custom engine answers 200 once it is ready. Default: /health.
	// +kubebuilder:validation:Pattern=`^/`
	HealthPath string `json:"healthPath,omitempty"`
	// LoRA starts vLLM or SGLang able to load adapters, so that the first one too is added with no restart. It costs some
	// GPU memory. A replica that starts with adapters is always able to. Default: false.
	LoRA *bool `json:"lora,omitempty"`
}

// Parallelism says how one copy is spread over its GPUs, of which it needs tensor × pipeline × data.
type Parallelism struct {
	// Tensor is the number of GPUs that share each layer. Default: all that pipeline and data leave.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8192
	Tensor *int32 `json:"tensor,omitempty"`
	// Pipeline is the number of stages that the layers are divided into. Default: 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8192
	Pipeline *int32 `json:"pipeline,omitempty"`
	// Data is the number of data-parallel ranks. Default: 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8192
	Data *int32 `json:"data,omitempty"`
	// Expert spreads the experts of a mixture over the ranks. Default: false.
	Expert *bool `json:"expert,omitempty"`
}

// Ray makes a copy a Ray cluster, whose head is the leader.
type Ray struct {
	// WorkerGroups grow and shrink with the demand that the head reports.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	WorkerGroups []RayWorkerGroup `json:"workerGroups,omitempty"`
	// CustomResources are the Ray resources that the head and the fixed nodes offer.
	CustomResources map[string]resource.Quantity `json:"customResources,omitempty"`
	// StartParams are flags of ray start on the head, without the dashes. They win over derived ones.
	StartParams map[string]string `json:"startParams,omitempty"`
	// IdleTimeout is how long a worker may be idle before it is removed. Default: 60s.
	IdleTimeout *Duration `json:"idleTimeout,omitempty"`
	// JoinTimeout is how long a worker waits for the head, and the head for the fixed nodes. Default: 10m.
	JoinTimeout *Duration `json:"joinTimeout,omitempty"`
	// Service opens the head's dashboard and client ports behind a Service. Kubernetes only. Default: false.
	Service *bool `json:"service,omitempty"`
}

// RayWorkerGroup is a set of like Ray workers.
// +kubebuilder:validation:XValidation:rule="!has(self.min) || self.min <= self.max",message="min must not exceed max"
type RayWorkerGroup struct {
	// Name of the group.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Min is the fewest workers. Default: 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Min int32 `json:"min,omitempty"`
	// Max is the most workers.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Max int32 `json:"max"`
	// Resources are those of each worker.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// CustomResources are the Ray resources that each worker offers.
	CustomResources map[string]resource.Quantity `json:"customResources,omitempty"`
	// StartParams are flags of ray start, without the dashes. They win over derived ones.
	StartParams map[string]string `json:"startParams,omitempty"`
	// IdleTimeout is how long a worker of this group may be idle before it is removed. Default: ray.idleTimeout.
	IdleTimeout *Duration `json:"idleTimeout,omitempty"`
	// PodTemplate takes the place of the Model's for these workers. Kubernetes only.
	// +kubebuilder:pruning:PreserveUnknownFields
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`
}

// Storage is a claim for weights.
type Storage struct {
	// Size of each claim. It can grow where the class allows, never shrinks, and changing it rolls nothing.
	// Default: none, so the Model or a Preset must give it.
	Size *resource.Quantity `json:"size,omitempty"`
	// ClassName is the StorageClass. Default: the cluster's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	ClassName string `json:"className,omitempty"`
	// AccessMode ReadWriteOnce gives each replica a claim; ReadWriteMany shares one, filled once. Default: ReadWriteOnce.
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadWriteMany
	AccessMode corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`
}

// GangScheduler names a batch scheduler.
// +kubebuilder:validation:Enum=Kueue;Volcano
type GangScheduler string

// The batch schedulers.
const (
	GangKueue   GangScheduler = "Kueue"
	GangVolcano GangScheduler = "Volcano"
)

// Gang has a batch scheduler place all nodes of a copy or none.
type Gang struct {
	// Scheduler that admits the group.
	Scheduler GangScheduler `json:"scheduler"`
	// Queue is Kueue's LocalQueue or Volcano's Queue. Default: default.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Queue string `json:"queue,omitempty"`
}

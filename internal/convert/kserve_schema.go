package convert

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"recua.dev/recua/api/v1alpha1"
)

// llmSpec is the spec of a service or a config, in both versions. Its fields have the names that KServe's templates use.
type llmSpec struct {
	Model llmModel `json:"model,omitzero"`
	llmWorkload
	Runtime            string `json:"runtime,omitempty"`
	TrustRemoteCode    bool   `json:"trustRemoteCode,omitempty"`
	StorageInitializer *struct {
		Enabled *bool `json:"enabled,omitempty"`
	} `json:"storageInitializer,omitempty"`
	Prefill  *llmWorkload                  `json:"prefill,omitempty"`
	Router   *llmRouter                    `json:"router,omitempty"`
	Tracing  *llmTracing                   `json:"tracing,omitempty"`
	BaseRefs []corev1.LocalObjectReference `json:"baseRefs,omitempty"`
}

type llmModel struct {
	URI          string            `json:"uri,omitempty"`
	Name         string            `json:"name,omitempty"`
	Criticality  v1alpha1.Priority `json:"criticality,omitempty" only:"v1alpha1"`
	LoRA         *llmLoRA          `json:"lora,omitempty"`
	Confidential any               `json:"confidential,omitempty" only:"v1alpha2" warn:"Recua does not decrypt weights; point source at plain ones"`
}

type llmLoRA struct {
	Adapters       []llmAdapter `json:"adapters,omitempty"`
	MaxRank        *int32       `json:"maxRank,omitempty"`
	MaxAdapters    *int32       `json:"maxAdapters,omitempty"`
	MaxCPUAdapters *int32       `json:"maxCpuAdapters,omitempty"`
}

type llmAdapter struct {
	URI          string            `json:"uri,omitempty"`
	Name         string            `json:"name,omitempty"`
	Criticality  v1alpha1.Priority `json:"criticality,omitempty"`
	LoRA         any               `json:"lora,omitempty" note:"KServe does not read an adapter's adapters either"`
	Confidential any               `json:"confidential,omitempty" warn:"Recua does not decrypt weights; point source at plain ones"`
}

type llmWorkload struct {
	Replicas        *int32            `json:"replicas,omitempty"`
	Scaling         *llmScaling       `json:"scaling,omitempty"`
	Parallelism     *llmParallelism   `json:"parallelism,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Template        *corev1.PodSpec   `json:"template,omitempty"`
	Worker          *corev1.PodSpec   `json:"worker,omitempty"`
	RolloutStrategy *struct {
		MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
		MaxSurge       *intstr.IntOrString `json:"maxSurge,omitempty"`
	} `json:"rolloutStrategy,omitempty"`
	KVCacheOffloading *llmOffloading `json:"kvCacheOffloading,omitempty" only:"v1alpha2"`
}

type llmParallelism struct {
	Tensor      *int32 `json:"tensor,omitempty"`
	Pipeline    *int32 `json:"pipeline,omitempty"`
	Data        *int32 `json:"data,omitempty"`
	DataLocal   *int32 `json:"dataLocal,omitempty"`
	DataRPCPort *int32 `json:"dataRPCPort,omitempty" note:"Recua picks the ports"`
	Expert      bool   `json:"expert,omitempty"`
}

type llmScaling struct {
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
	WVA         *struct {
		VariantCost string `json:"variantCost,omitempty" note:"each Model scales on its own demand"`
		HPA         *struct {
			Behavior any `json:"behavior,omitempty" warn:"Recua has its own autoscaler; set autoscaling.targetConcurrency and scaleDownAfter"`
		} `json:"hpa,omitempty"`
		KEDA *llmKEDA `json:"keda,omitempty"`
	} `json:"wva,omitempty"`
	KEDA *llmKEDA `json:"keda,omitempty"`
}

type llmKEDA struct {
	CooldownPeriod        *int32 `json:"cooldownPeriod,omitempty"`
	IdleReplicaCount      *int32 `json:"idleReplicaCount,omitempty"`
	PollingInterval       any    `json:"pollingInterval,omitempty" note:"the gateway streams demand to the autoscaler"`
	InitialCooldownPeriod any    `json:"initialCooldownPeriod,omitempty" note:"autoscaling.idleAfter also counts from the start"`
	Fallback              any    `json:"fallback,omitempty" note:"without data Recua keeps the replicas that it has"`
	Advanced              any    `json:"advanced,omitempty" warn:"Recua has its own autoscaler; set autoscaling.targetConcurrency and scaleDownAfter"`
	Triggers              any    `json:"triggers,omitempty" warn:"Recua scales on running and queued requests; set autoscaling.targetConcurrency, or remove autoscaling and aim KEDA at the Model"`
}

type llmOffloading struct {
	CPU            *resource.Quantity `json:"cpu,omitempty"`
	EvictionPolicy string             `json:"evictionPolicy,omitempty"`
	Secondary      []struct {
		FileSystem llmTier `json:"fileSystem"`
	} `json:"secondary,omitempty"`
}

type llmTier struct {
	EmptyDir *struct {
		Size *resource.Quantity `json:"size,omitempty"`
	} `json:"emptyDir,omitempty"`
	PVC struct {
		Spec *corev1.PersistentVolumeClaimSpec `json:"spec,omitempty"`
		Ref  *struct {
			Name string `json:"name"`
			Path string `json:"path,omitempty"`
		} `json:"ref,omitempty"`
	} `json:"pvc,omitzero"`
}

type llmRouter struct {
	Route *struct {
		HTTP *struct {
			Refs []corev1.LocalObjectReference `json:"refs,omitempty"`
			Spec *gatewayv1.HTTPRouteSpec      `json:"spec,omitempty"`
		} `json:"http,omitempty"`
		Group  any `json:"group,omitempty" warn:"Models do not share traffic; to try a new version on one Model, use recua upgrade --canary"`
		Weight any `json:"weight,omitempty" warn:"Models do not share traffic; set rollout.canaryPercent on one Model"`
	} `json:"route,omitempty"`
	Gateway *struct {
		Refs []v1alpha1.GatewayRef `json:"refs,omitempty"`
	} `json:"gateway,omitempty"`
	Ingress *struct {
		Refs any `json:"refs,omitempty"`
	} `json:"ingress,omitempty" warn:"one Ingress serves all Models; enable the chart's, or point yours at the Service recua-gateway"`
	Scheduler *llmScheduler `json:"scheduler,omitempty"`
}

type llmScheduler struct {
	Pool *struct {
		Spec any `json:"spec,omitempty" note:"the gateway finds a Model's replicas without an InferencePool"`
		Ref  any `json:"ref,omitempty" warn:"Models do not share a pool; clients reach this one under its own name"`
	} `json:"pool,omitempty"`
	Config *struct {
		Inline any `json:"inline,omitempty"`
		Ref    *struct {
			Name     string `json:"name"`
			Key      string `json:"key,omitempty"`
			Optional bool   `json:"optional,omitempty"`
		} `json:"ref,omitempty"`
	} `json:"config,omitempty"`
	Template    *corev1.PodSpec `json:"template,omitempty"`
	Replicas    any             `json:"replicas,omitempty" note:"the gateway schedules, and the chart runs two of it"`
	Labels      any             `json:"labels,omitempty" note:"there is no scheduler pod"`
	Annotations any             `json:"annotations,omitempty" note:"there is no scheduler pod"`
	Tokenizer   any             `json:"tokenizer,omitempty" note:"the gateway asks the engines for tokens"`
}

type llmTracing struct {
	ExporterEndpoint string `json:"exporterEndpoint,omitempty"`
	Sampler          string `json:"sampler,omitempty"`
	SamplerArg       string `json:"samplerArg,omitempty"`
	Exporter         string `json:"exporter,omitempty"`
}

package convert

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
)

// blocksCluster is the spec of a KubeBlocks Cluster, in both versions.
type blocksCluster struct {
	ClusterDef           string                     `json:"clusterDef"`
	ClusterDefinitionRef string                     `json:"clusterDefinitionRef"`
	TerminationPolicy    v1alpha1.TerminationPolicy `json:"terminationPolicy"`
	ComponentSpecs       []blocksComponent          `json:"componentSpecs"`
	RuntimeClassName     *string                    `json:"runtimeClassName"`
	blocksPlacement
	ClusterVersionRef  any `json:"clusterVersionRef" note:"Recua has its own pinned image; set engine.image for another"`
	Topology           any `json:"topology" note:"there is one component"`
	Services           any `json:"services" warn:"clients use the gateway; set expose, or the type of the gateway's Service at install"`
	Network            any `json:"network" warn:"clients use the gateway; set expose, or the type of the gateway's Service at install"`
	Monitor            any `json:"monitor" note:"the gateway and the engines serve metrics"`
	Replicas           any `json:"replicas" warn:"set it on the component"`
	Resources          any `json:"resources" warn:"set it on the component"`
	Storage            any `json:"storage" warn:"set it on the component"`
	Shardings          any `json:"shardings" warn:""`
	ShardingSpecs      any `json:"shardingSpecs" warn:""`
	Backup             any `json:"backup" warn:""`
	Restore            any `json:"restore" warn:""`
	Tenancy            any `json:"tenancy" warn:""`
	AvailabilityPolicy any `json:"availabilityPolicy" warn:""`
}

type blocksPlacement struct {
	Tolerations []corev1.Toleration `json:"tolerations"`
	Affinity    *struct {
		NodeLabels      map[string]string `json:"nodeLabels"`
		PodAntiAffinity any               `json:"podAntiAffinity" warn:"Recua spreads replicas over nodes where it can; for more, set podTemplate's affinity"`
		TopologyKeys    any               `json:"topologyKeys" warn:"Recua spreads replicas over nodes where it can; for more, set podTemplate's affinity"`
		Tenancy         any               `json:"tenancy" warn:"Recua spreads replicas over nodes where it can; for more, set podTemplate's affinity"`
	} `json:"affinity"`
	SchedulingPolicy *struct {
		SchedulerName             string                            `json:"schedulerName,omitempty"`
		NodeName                  string                            `json:"nodeName,omitempty"`
		NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
		Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
		Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
		TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	} `json:"schedulingPolicy"`
}

type blocksComponent struct {
	Name                 string                      `json:"name"`
	ComponentDef         string                      `json:"componentDef"`
	ComponentDefRef      string                      `json:"componentDefRef"`
	Replicas             *int32                      `json:"replicas"`
	Stop                 bool                        `json:"stop"`
	Resources            corev1.ResourceRequirements `json:"resources"`
	Env                  []corev1.EnvVar             `json:"env"`
	Labels               map[string]string           `json:"labels"`
	Annotations          map[string]string           `json:"annotations"`
	ServiceAccountName   string                      `json:"serviceAccountName"`
	Volumes              []corev1.Volume             `json:"volumes"`
	VolumeClaimTemplates []blocksClaim               `json:"volumeClaimTemplates"`
	blocksPlacement
	ServiceVersion                       any `json:"serviceVersion" note:"Recua has its own pinned image; set engine.image for another"`
	Monitor                              any `json:"monitor" note:"see recua logs, and the metrics of the gateway and the engines"`
	DisableExporter                      any `json:"disableExporter" note:"see recua logs, and the metrics of the gateway and the engines"`
	EnabledLogs                          any `json:"enabledLogs" note:"see recua logs, and the metrics of the gateway and the engines"`
	UpdateStrategy                       any `json:"updateStrategy" note:"the nodes of a copy are replaced together"`
	InstanceUpdateStrategy               any `json:"instanceUpdateStrategy" note:"the nodes of a copy are replaced together"`
	PodUpdatePolicy                      any `json:"podUpdatePolicy" note:"the nodes of a copy are replaced together"`
	PodUpgradePolicy                     any `json:"podUpgradePolicy" note:"the nodes of a copy are replaced together"`
	ParallelPodManagementConcurrency     any `json:"parallelPodManagementConcurrency" note:"the nodes of a copy are replaced together"`
	NoCreatePDB                          any `json:"noCreatePDB" note:"Recua names and guards its pods itself"`
	FlatInstanceOrdinal                  any `json:"flatInstanceOrdinal" note:"Recua names and guards its pods itself"`
	Ordinals                             any `json:"ordinals" note:"Recua names and guards its pods itself"`
	EnableInstanceAPI                    any `json:"enableInstanceAPI" note:"Recua names and guards its pods itself"`
	Services                             any `json:"services" warn:"clients use the gateway; set expose, or the type of the gateway's Service at install"`
	Network                              any `json:"network" warn:"clients use the gateway; set expose, or the type of the gateway's Service at install"`
	Tls                                  any `json:"tls" warn:"TLS is set once, at install"`
	Issuer                               any `json:"issuer" warn:"TLS is set once, at install"`
	PersistentVolumeClaimRetentionPolicy any `json:"persistentVolumeClaimRetentionPolicy" warn:"set terminationPolicy to Halt to keep the claims"`
	Instances                            any `json:"instances" warn:"all nodes of a copy are alike; set nodes and podTemplate"`
	OfflineInstances                     any `json:"offlineInstances" warn:"all nodes of a copy are alike; set nodes and podTemplate"`
	Configs                              any `json:"configs" warn:"set engine.args, or mount the files in podTemplate"`
	UserResourceRefs                     any `json:"userResourceRefs" warn:"set engine.args, or mount the files in podTemplate"`
	ServiceRefs                          any `json:"serviceRefs" warn:""`
	SystemAccounts                       any `json:"systemAccounts" warn:""`
	SwitchPolicy                         any `json:"switchPolicy" warn:""`
	ClassDefRef                          any `json:"classDefRef" warn:""`
	Sidecars                             any `json:"sidecars" warn:""`
}

type blocksClaim struct {
	Name                      string                           `json:"name"`
	Spec                      corev1.PersistentVolumeClaimSpec `json:"spec"`
	Labels                    any                              `json:"labels" warn:"Recua names and labels its claims itself"`
	Annotations               any                              `json:"annotations" warn:"Recua names and labels its claims itself"`
	PersistentVolumeClaimName any                              `json:"persistentVolumeClaimName" warn:"Recua names and labels its claims itself"`
}

// blocksOps is the spec of an OpsRequest, in both API groups.
type blocksOps struct {
	ClusterName            string `json:"clusterName"`
	ClusterRef             string `json:"clusterRef"`
	Type                   string `json:"type"`
	Force                  bool   `json:"force"`
	Cancel                 bool   `json:"cancel"`
	TimeoutSeconds         *int32 `json:"timeoutSeconds"`
	TTLSecondsAfterSucceed *int32 `json:"ttlSecondsAfterSucceed"`

	HorizontalScaling []blocksScaling `json:"horizontalScaling"`
	VerticalScaling   []struct {
		ComponentName string `json:"componentName"`
		corev1.ResourceRequirements
		Instances   any `json:"instances" warn:"all nodes of a copy are alike"`
		ClassDefRef any `json:"classDefRef" warn:"all nodes of a copy are alike"`
	} `json:"verticalScaling"`
	VolumeExpansion []struct {
		ComponentName        string `json:"componentName"`
		VolumeClaimTemplates []struct {
			Name    string            `json:"name"`
			Storage resource.Quantity `json:"storage"`
		} `json:"volumeClaimTemplates"`
		Instances any `json:"instances" warn:"all nodes of a copy are alike"`
	} `json:"volumeExpansion"`
	Upgrade struct {
		ClusterVersionRef string `json:"clusterVersionRef"`
		Components        []struct {
			ComponentName           string `json:"componentName"`
			ServiceVersion          string `json:"serviceVersion"`
			ComponentDefinitionName any    `json:"componentDefinitionName" note:"Recua has no component definitions"`
		} `json:"components"`
	} `json:"upgrade"`
	Reconfigure  *blocksReconfigure  `json:"reconfigure"`
	Reconfigures []blocksReconfigure `json:"reconfigures"`

	Restart                               any `json:"restart" note:"the operation acts on the whole Model"`
	Stop                                  any `json:"stop" note:"the operation acts on the whole Model"`
	Start                                 any `json:"start" note:"the operation acts on the whole Model"`
	RebuildFrom                           any `json:"rebuildFrom" note:"the operation acts on the whole Model"`
	TtlSecondsAfterUnsuccessfulCompletion any `json:"ttlSecondsAfterUnsuccessfulCompletion" note:"one ttl serves for every outcome"`
	PreConditionDeadlineSeconds           any `json:"preConditionDeadlineSeconds" note:"an operation waits its turn, and runs in any phase"`
	TtlSecondsBeforeAbort                 any `json:"ttlSecondsBeforeAbort" note:"an operation waits its turn, and runs in any phase"`
	EnqueueOnForce                        any `json:"enqueueOnForce" warn:"a forced operation runs at once; remove force to queue it"`

	// These belong to types that are refused.
	Expose      any `json:"expose" warn:""`
	Switchover  any `json:"switchover" warn:""`
	Backup      any `json:"backup" warn:""`
	BackupSpec  any `json:"backupSpec" warn:""`
	Restore     any `json:"restore" warn:""`
	RestoreSpec any `json:"restoreSpec" warn:""`
	RestoreFrom any `json:"restoreFrom" warn:""`
	Custom      any `json:"custom" warn:""`
	CustomSpec  any `json:"customSpec" warn:""`
	ScriptSpec  any `json:"scriptSpec" warn:""`
}

type blocksScaling struct {
	ComponentName string `json:"componentName"`
	Replicas      *int32 `json:"replicas"`
	Shards        any    `json:"shards" warn:""`
	ScaleOut      struct {
		ReplicaChanges           int32    `json:"replicaChanges"`
		OfflineInstancesToOnline []string `json:"offlineInstancesToOnline"`
		Instances                any      `json:"instances" warn:"all nodes of a copy are alike; give their number in replicaChanges"`
		NewInstances             any      `json:"newInstances" warn:"all nodes of a copy are alike; give their number in replicaChanges"`
		FromBackup               any      `json:"fromBackup" warn:"all nodes of a copy are alike; give their number in replicaChanges"`
	} `json:"scaleOut"`
	ScaleIn struct {
		ReplicaChanges           int32    `json:"replicaChanges"`
		OnlineInstancesToOffline []string `json:"onlineInstancesToOffline"`
		Instances                any      `json:"instances" warn:"all nodes of a copy are alike; give their number in replicaChanges"`
	} `json:"scaleIn"`
}

type blocksReconfigure struct {
	ComponentName  string            `json:"componentName"`
	Parameters     []blocksParameter `json:"parameters"`
	Configurations []struct {
		Name   string `json:"name"`
		Policy any    `json:"policy" note:"the replicas are rolled"`
		Keys   []struct {
			Key         string            `json:"key"`
			Parameters  []blocksParameter `json:"parameters"`
			FileContent any               `json:"fileContent" warn:"engines read no configuration file here; give parameters"`
		} `json:"keys"`
	} `json:"configurations"`
}

type blocksParameter struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

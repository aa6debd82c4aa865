package v1alpha1

// Labels that Recua puts on the objects it makes.
const (
	// LabelModel is the Model's name.
	LabelModel = "recua.dev/model"
	// LabelRole is the Replica's role.
	LabelRole = "recua.dev/role"
	// LabelRevision is the hash of the revision.
	LabelRevision = "recua.dev/revision"
	// LabelReplica is the Replica's name, on its pods.
	LabelReplica = "recua.dev/replica"
	// LabelMember is the member's name within its Replica, on its pod. The leader's is "0".
	LabelMember = "recua.dev/member"
	// LabelWorkerGroup is the Ray worker group, on the pod of an elastic worker.
	LabelWorkerGroup = "recua.dev/worker-group"
)

// Annotations of a Model that steer its rollouts. Operations set them, and so may you.
const (
	// AnnotationRestart replaces every Replica that was made under another value. Removing it replaces none.
	AnnotationRestart = "recua.dev/restart"
	// AnnotationReplace replaces the Replica that it names.
	AnnotationReplace = "recua.dev/replace"
	// AnnotationCanary takes the place of rollout.canaryPercent until the rollout is promoted or rolled back.
	AnnotationCanary = "recua.dev/canary-percent"
	// AnnotationPromoted is the hash of a revision that is not held as a canary.
	AnnotationPromoted = "recua.dev/promoted"
	// AnnotationOperation is the UID of the last Operation that was applied, and is written with its change.
	AnnotationOperation = "recua.dev/operation"
)

// The finalizers.
const (
	// ModelFinalizer keeps a Model until its termination policy has been carried out.
	ModelFinalizer = "recua.dev/controller"
	// ReplicaFinalizer is set by the controller on a new Replica, and removed by the runtime once nothing of it runs.
	ReplicaFinalizer = "recua.dev/runtime"
)

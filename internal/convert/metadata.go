package convert

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"recua.dev/recua/api/v1alpha1"
)

const (
	maxName    = 63
	kueueLabel = "kueue.x-k8s.io/queue-name"
)

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	// foreignKey matches labels and annotations that only the other system's controller reads.
	foreignKey = regexp.MustCompile(`^([^/]*\.)?(kserve\.io|kubeblocks\.io|kubeai\.org|ray\.io|maas\.opendatahub\.io)/`)
	// bookkeeping matches those that a tool or a controller wrote.
	bookkeeping = regexp.MustCompile(`^(kubectl\.kubernetes\.io/|internal\.|features\.kubeai\.org/|(clusterdefinition|clusterversion|ops)\.kubeblocks\.io/|kubeblocks\.io/(crd-api-version|reconcile|ops-request)|serving\.kserve\.io/(config-llm|model-based-routing))`)
)

// validName returns a name as it is if a Model may have it, and else one like it.
func validName(name string) string {
	if len(name) <= maxName && len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	return label(name, maxName)
}

// label makes a DNS label. One that is cut short ends in a hash, so that long names stay apart.
func label(name string, most int) string {
	clean := strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if clean != "" && len(clean) <= most {
		return clean
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.TrimRight(clean[:min(len(clean), most-9)], "-"), sum[:4]), "-")
}

// metadata keeps what users write. The caller has taken out the labels and annotations that it converts.
func (in input) metadata(m metav1.ObjectMeta) metav1.ObjectMeta {
	out := metav1.ObjectMeta{GenerateName: m.GenerateName, Namespace: m.Namespace}
	if m.Name != "" {
		out.Name, out.GenerateName = validName(m.Name), ""
	}
	if out.Name != m.Name {
		in.warn("metadata.name", "renamed to %s, since a name has at most %d lower-case letters, digits, '-' and '.'; update paths that hold it", out.Name, maxName)
	}
	if m.Namespace != "" && len(validation.IsDNS1123Label(m.Namespace)) > 0 {
		out.Namespace = ""
		in.warn("metadata.namespace", "left out: %q is not a valid namespace; give one with -n when you apply", m.Namespace)
	}
	if len(m.OwnerReferences) > 0 {
		in.warn("metadata.ownerReferences", "left out: %s %s made this object; convert or remove the owner too", m.OwnerReferences[0].Kind, m.OwnerReferences[0].Name)
	}
	if m.UID != "" || m.ResourceVersion != "" || m.Generation != 0 || !m.CreationTimestamp.IsZero() || len(m.ManagedFields)+len(m.Finalizers) > 0 {
		in.note("metadata", "not needed: the uid, versions, times, finalizers and managed fields of the live object")
	}
	out.Labels, out.Annotations = in.ownKeys("metadata.labels", m.Labels), in.ownKeys("metadata.annotations", m.Annotations)
	return out
}

// ownKeys drops the labels or annotations that are meant for the other system.
func (in input) ownKeys(path string, values map[string]string) map[string]string {
	kept := map[string]string{}
	for _, key := range sortedKeys(values) {
		switch {
		case bookkeeping.MatchString(key):
			in.note(path+"."+key, "not needed: it is another tool's bookkeeping")
		case foreignKey.MatchString(key):
			in.warn(path+"."+key, "left out: only the other system's controller reads it; check that you can do without")
		default:
			kept[key] = values[key]
		}
	}
	return kept
}

// take removes a key from labels or annotations, and returns its value.
func take(values map[string]string, key string) string {
	value := values[key]
	delete(values, key)
	return value
}

// gangOf converts the labels that name a batch scheduler's queue.
func gangOf(labels map[string]string) *v1alpha1.Gang {
	if queue := take(labels, kueueLabel); queue != "" {
		return &v1alpha1.Gang{Scheduler: v1alpha1.GangKueue, Queue: queue}
	}
	if labels["ray.io/scheduler-name"] == "volcano" || labels["volcano.sh/queue-name"] != "" {
		delete(labels, "ray.io/scheduler-name")
		return &v1alpha1.Gang{Scheduler: v1alpha1.GangVolcano, Queue: take(labels, "volcano.sh/queue-name")}
	}
	return nil
}

// setEnv adds variables, each in place of an earlier one of its name.
func setEnv(env []corev1.EnvVar, more ...corev1.EnvVar) []corev1.EnvVar {
	env = slices.Clone(env)
	for _, v := range more {
		if i := slices.IndexFunc(env, func(have corev1.EnvVar) bool { return have.Name == v.Name }); i >= 0 {
			env[i] = v
		} else {
			env = append(env, v)
		}
	}
	return env
}

// envOf lists the values that are not empty.
func envOf(values map[string]string) []corev1.EnvVar {
	var env []corev1.EnvVar
	for _, name := range sortedKeys(values) {
		if values[name] != "" {
			env = append(env, corev1.EnvVar{Name: name, Value: values[name]})
		}
	}
	return env
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

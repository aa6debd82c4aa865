package gateway

import (
	"cmp"
	"net/http"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

const (
	defaultTimeout        = 10 * time.Minute
	defaultSplitThreshold = 256
)

// standing ranks Models that want the same name, before their age does.
type standing int

const (
	accepted standing = iota
	// unaccepted has had no valid spec yet.
	unaccepted
	leaving
	gone
)

// offer is one name that a Model answers to.
type offer struct {
	adapter  string
	priority v1alpha1.Priority
}

// settings is what requests need of one version of a Model. It is never changed.
type settings struct {
	v1alpha1.Serving
	standing standing
	created  time.Time
	open     bool
	names    map[string]offer
	// timeout is 0 when there is none.
	timeout        time.Duration
	splitThreshold int
	// progress says what the Model is waiting for.
	progress string

	// closed refuses every request, and unavailable those that find no endpoint and would wait in vain.
	closed, unavailable *failure
}

func settingsOf(object *v1alpha1.Model) *settings {
	s := &settings{standing: accepted, created: object.CreationTimestamp.Time, progress: object.Status.Message, splitThreshold: defaultSplitThreshold}
	if serving := object.Status.Serving; serving != nil {
		s.Serving = *serving
	} else {
		// A request that follows an apply at once is held, or told why the spec was refused, rather than sent a 404.
		s.Name, s.Auth, s.standing = cmp.Or(object.Spec.ServedName, object.Name), object.Spec.Auth, unaccepted
	}
	if object.DeletionTimestamp != nil && object.Spec.TerminationPolicy != v1alpha1.TerminationDoNotTerminate {
		s.standing = leaving
	}
	s.open, s.timeout = s.Auth == v1alpha1.AuthNone, s.Routing.Timeout.Or(defaultTimeout)
	if s.Routing.SplitThreshold != nil {
		s.splitThreshold = int(*s.Routing.SplitThreshold)
	}
	s.names = make(map[string]offer, 1+len(s.Adapters))
	for _, adapter := range s.Adapters {
		s.names[adapter.Name] = offer{adapter.Name, cmp.Or(adapter.Priority, s.Routing.Priority)}
	}
	s.names[s.Name] = offer{priority: s.Routing.Priority}
	s.closed, s.unavailable = refusals(object, s.standing)
	return s
}

func refusals(object *v1alpha1.Model, standing standing) (closed, unavailable *failure) {
	name, status := object.Name, &object.Status
	refuse := func(code, format string, args ...any) *failure {
		return fail(http.StatusServiceUnavailable, code, "model %q "+format, append([]any{name}, args...)...)
	}
	switch {
	case standing == leaving:
		return refuse("model_deleted", "is being deleted"), nil
	case object.Spec.Stopped:
		return refuse("model_stopped", "is stopped; start it with recua start %s", name), nil
	case status.ObservedGeneration != object.Generation:
		// The status is of an older spec, and the newer one may have mended it.
	case status.Phase == v1alpha1.ModelFailed:
		return nil, refuse("model_failed", "cannot start: %s", status.Message)
	case status.Engine == v1alpha1.EngineNone:
		return nil, invalid("model_has_no_engine", "model %q is a bare Ray cluster, with no engine to answer", name)
	case status.Serving != nil && status.Serving.External == nil && !status.Serving.Wakes && status.DesiredReplicas == 0:
		return nil, refuse("model_has_no_replicas", "has no replicas; add one with recua scale %s --replicas 1", name)
	}
	return nil, nil
}

func goneSettings(name string) *settings {
	return &settings{standing: gone, closed: fail(http.StatusNotFound, "model_not_found", "model %q has been deleted", name)}
}

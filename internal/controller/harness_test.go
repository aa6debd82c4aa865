package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/testkit"
)

func init() {
	ctrllog.SetLogger(logr.Discard())
	slog.SetDefault(slog.New(slog.DiscardHandler))
}

const sim = "{engine: {type: sim}}"

// harness is a real API server, with a stand-in for the runtime and one for a gateway.
type harness struct {
	client.Client
	t      *testing.T
	config *rest.Config
	opts   Options
	// intercept, if set before start, sees each of the controller's requests.
	intercept func(*http.Request, http.RoundTripper) (*http.Response, error)
	// room, if above 0, is how many Replicas the runtime can hold.
	room atomic.Int32
	// writes counts the controller's, and creates those of them that make a Replica.
	writes, creates atomic.Int32

	mu   sync.Mutex
	load []demand.Model
}

func newHarness(t *testing.T) *harness {
	t.Parallel()
	h := &harness{t: t, config: embeddedtest.Start(t)}
	h.Client = embeddedtest.Client(t, h.config)
	gateway := httptest.NewServer(demand.Handler(h))
	t.Cleanup(gateway.Close)
	h.opts = Options{GatewayURL: "http://gateway", Gateways: func(context.Context) ([]string, error) { return []string{gateway.URL}, nil }}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			h.playRuntime(t.Context())
		}
	})
	return h
}

// playRuntime makes Replicas ready and lets deleted ones go. What fails is tried again in the next round.
func (h *harness) playRuntime(ctx context.Context) {
	var list v1alpha1.ReplicaList
	_ = h.List(ctx, &list)
	used := len(slices.DeleteFunc(slices.Clone(list.Items), func(r v1alpha1.Replica) bool { return r.Status.Phase != v1alpha1.ReplicaReady }))
	for _, r := range list.Items {
		switch room := int(h.room.Load()); {
		case r.DeletionTimestamp != nil:
			r.Finalizers = nil
			_ = h.Update(ctx, &r)
		case r.Status.Phase == v1alpha1.ReplicaReady:
		case room > 0 && used >= room:
			r.Status = v1alpha1.ReplicaStatus{Phase: v1alpha1.ReplicaPending, Reason: v1alpha1.ReasonNoRoom}
			_ = h.Status().Update(ctx, &r)
		default:
			r.Status, used = v1alpha1.ReplicaStatus{Phase: v1alpha1.ReplicaReady}, used+1
			_ = h.Status().Update(ctx, &r)
		}
	}
}

func (h *harness) Demand() demand.Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	return demand.Report{Gateway: "g", Models: slices.Clone(h.load)}
}

func (h *harness) Urgent() <-chan struct{} { return nil }

// busy makes these the only Models with a request.
func (h *harness) busy(names ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load = nil
	for _, name := range names {
		h.load = append(h.load, demand.Model{Namespace: "team", Name: name, Queued: 1})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// start runs a controller until stop, or the end of the test.
func (h *harness) start() (stop func()) {
	config := rest.CopyConfig(h.config)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				h.writes.Add(1)
			}
			if createsReplica(r) {
				h.creates.Add(1)
			}
			if h.intercept != nil {
				return h.intercept(r, next)
			}
			return next.RoundTrip(r)
		})
	})
	mgr, err := manager.New(config, manager.Options{Scheme: kubeclient.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}})
	h.check(err)
	h.check(Setup(mgr, h.opts))
	ctx, cancel := context.WithCancel(h.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = mgr.Start(ctx) })
	stop = func() { cancel(); wg.Wait() }
	h.t.Cleanup(stop)
	return stop
}

func createsReplica(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/replicas")
}

// gatedBody holds back a watch's events while its gate is locked.
type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b gatedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

func (h *harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// object returns a manifest whose spec is in YAML's flow style. The name may start with a namespace and a slash.
func (h *harness) object(kind, name, spec string) *unstructured.Unstructured {
	h.t.Helper()
	namespace := "team"
	if before, after, found := strings.Cut(name, "/"); found {
		namespace, name = before, after
	}
	var u unstructured.Unstructured
	h.check(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: recua.dev/v1alpha1, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}", kind, namespace, name, spec), &u))
	return &u
}

func (h *harness) create(kind, name, spec string) {
	h.t.Helper()
	h.check(h.Create(h.t.Context(), h.object(kind, name, spec)))
}

func (h *harness) patch(kind, name, spec string) error {
	h.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{spec: " + spec + "}"))
	h.check(err)
	return h.Patch(h.t.Context(), h.object(kind, name, "{}"), mergePatch(string(patch)))
}

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func (h *harness) delete(kind, name string) {
	h.t.Helper()
	h.check(h.Delete(h.t.Context(), h.object(kind, name, "{}")))
}

func (h *harness) await(name string, check func(*v1alpha1.ModelStatus) bool) *v1alpha1.Model {
	h.t.Helper()
	var model *v1alpha1.Model
	testkit.Eventually(h.t, func() error {
		model = &v1alpha1.Model{}
		err := h.Get(h.t.Context(), client.ObjectKey{Namespace: "team", Name: name}, model)
		if err == nil && (model.Status.ObservedGeneration != model.Generation || !check(&model.Status)) {
			return fmt.Errorf("the status of %s is %+v", name, model.Status)
		}
		return err
	})
	return model
}

func (h *harness) awaitGone(name string) {
	h.t.Helper()
	testkit.Eventually(h.t, func() error {
		if err := h.Get(h.t.Context(), client.ObjectKey{Namespace: "team", Name: name}, &v1alpha1.Model{}); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("model %s is still there", name), err)
		}
		return nil
	})
}

func in(phase v1alpha1.ModelPhase) func(*v1alpha1.ModelStatus) bool {
	return func(s *v1alpha1.ModelStatus) bool {
		return s.Phase == phase && meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionUpToDate)
	}
}

func saying(text string) func(*v1alpha1.ModelStatus) bool {
	return func(s *v1alpha1.ModelStatus) bool {
		return strings.Contains(s.Message, text) || slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool { return strings.Contains(c.Message, text) })
	}
}

func reasons(model *v1alpha1.Model) (all []string) {
	for _, event := range model.Status.Events {
		all = append(all, event.Reason)
	}
	return all
}

// ended waits for an Operation's end, and demands its phase and a part of its message.
func (h *harness) ended(name string, phase v1alpha1.OperationPhase, message string) {
	h.t.Helper()
	var op v1alpha1.Operation
	testkit.Eventually(h.t, func() error {
		err := h.Get(h.t.Context(), client.ObjectKey{Namespace: "team", Name: name}, &op)
		if err == nil && !op.Status.Phase.Ended() {
			return fmt.Errorf("operation %s is at %+v", name, op.Status)
		}
		return err
	})
	if op.Status.Phase != phase || !strings.Contains(op.Status.Message, message) {
		h.t.Fatalf("operation %s is %s (%s); want %s (%s)", name, op.Status.Phase, op.Status.Message, phase, message)
	}
}

func (h *harness) count(list client.ObjectList) int {
	h.t.Helper()
	h.check(h.List(h.t.Context(), list))
	return meta.LenList(list)
}

package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/logs"
	"recua.dev/recua/internal/telemetry"
)

const (
	chartSteps    = 60
	maxOperations = 50
	// The page shows this much of the end of each log, and of all together.
	logTail     = 300
	maxLogBytes = 1 << 20
)

type overview struct {
	Models []modelRow `json:"models"`
	Note   string     `json:"note,omitempty"`
}

type modelRow struct {
	Model   *v1alpha1.Model `json:"model"`
	Traffic traffic         `json:"traffic"`
}

func (s *server) listModels(r request) (overview, error) {
	namespace := r.URL.Query().Get("namespace")
	var list v1alpha1.ModelList
	if err := r.kube.List(r.Context(), &list, client.InNamespace(namespace)); err != nil {
		return overview{}, err
	}
	stats, note := s.statsOrNote(r, telemetry.Query{Namespace: namespace, Window: 5 * time.Minute, Step: 10 * time.Second})
	result := overview{Models: []modelRow{}, Note: note}
	for _, model := range list.Items {
		model.ManagedFields, model.Annotations, model.Status.Events = nil, nil, nil
		result.Models = append(result.Models, modelRow{&model, trafficOf(stats, &model)})
	}
	return result, nil
}

type modelPage struct {
	modelRow
	Replicas []v1alpha1.Replica `json:"replicas"`
	// Operations and Revisions are newest first.
	Operations []v1alpha1.Operation `json:"operations"`
	Revisions  []v1alpha1.Revision  `json:"revisions"`
	Note       string               `json:"note,omitempty"`
}

func (s *server) getModel(r request) (modelPage, error) {
	var model v1alpha1.Model
	q, err := telemetry.ParseQuery(r.URL.Query())
	if err != nil {
		return modelPage{}, badInput("%v", err)
	}
	if err := r.kube.Get(r.Context(), r.key(), &model); apierrors.IsNotFound(err) {
		return modelPage{}, refusal{http.StatusNotFound, fmt.Sprintf("The namespace %s has no Model %s.", r.namespace(), r.key().Name)}
	} else if err != nil {
		return modelPage{}, err
	}
	model.ManagedFields = nil
	window := cmp.Or(q.Window, telemetry.MaxWindow)
	stats, note := s.statsOrNote(r, telemetry.Query{Namespace: model.Namespace, Name: model.Name, Window: window, Step: window / chartSteps})
	page := modelPage{modelRow: modelRow{&model, trafficOf(stats, &model)}, Note: note}
	if err := page.addParts(r); err != nil {
		page.Note = "Some of this page is missing: " + err.Error()
	}
	return page, nil
}

func (p *modelPage) addParts(r request) error {
	var (
		replicas   v1alpha1.ReplicaList
		revisions  v1alpha1.RevisionList
		operations v1alpha1.OperationList
	)
	here, own := client.InNamespace(p.Model.Namespace), client.MatchingLabels{v1alpha1.LabelModel: p.Model.Name}
	err := cmp.Or(r.kube.List(r.Context(), &replicas, here, own), r.kube.List(r.Context(), &revisions, here, own), r.kube.List(r.Context(), &operations, here))
	p.Replicas = append([]v1alpha1.Replica{}, replicas.Items...)
	slices.SortStableFunc(p.Replicas, func(a, b v1alpha1.Replica) int {
		return cmp.Or(cmp.Compare(a.Spec.Role, b.Spec.Role), cmp.Compare(a.Spec.Slot, b.Spec.Slot))
	})
	p.Revisions = append([]v1alpha1.Revision{}, revisions.Items...)
	slices.SortFunc(p.Revisions, func(a, b v1alpha1.Revision) int { return cmp.Compare(b.Spec.Number, a.Spec.Number) })
	mine := slices.DeleteFunc(operations.Items, func(op v1alpha1.Operation) bool { return op.Spec.Model != p.Model.Name })
	slices.SortStableFunc(mine, func(a, b v1alpha1.Operation) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Status.Sequence, a.Status.Sequence))
	})
	p.Operations = append([]v1alpha1.Operation{}, mine[:min(len(mine), maxOperations)]...)
	return err
}

var errEnough = errors.New("enough")

func (s *server) readLogs(r request) ([]logs.Line, error) {
	query := r.URL.Query()
	reader := logs.Reader{Client: r.kube, Source: logs.Pods{Config: r.config}, Model: r.key(),
		Options: logs.Options{Replica: query.Get("replica"), Previous: query.Get("previous") == "true", Tail: logTail}}
	if s.Home != "" {
		reader.Source = logs.Files(s.Home)
	}
	lines, size := []logs.Line{}, 0
	err := reader.Read(r.Context(), func(line logs.Line) error {
		if size += len(line.From) + len(line.Text); size > maxLogBytes {
			lines = append(lines, logs.Line{From: line.From, Text: "… there is more; see recua logs"})
			return errEnough
		}
		lines = append(lines, line)
		return nil
	})
	if errors.Is(err, errEnough) || errors.Is(err, logs.ErrNone) {
		return lines, nil
	}
	return lines, err
}

package embedded

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/charts"
)

// Definitions returns the chart's CRDs.
func Definitions() ([]apiextensionsv1.CustomResourceDefinition, error) {
	files, err := fs.Glob(charts.FS, "recua/crds/*.yaml")
	if err != nil {
		return nil, err
	}
	definitions := make([]apiextensionsv1.CustomResourceDefinition, len(files))
	for i, file := range files {
		data, err := charts.FS.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(data, &definitions[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return definitions, nil
}

// writeDefinitions stores this build's CRDs before the API server starts, and returns their number. Going through the
// server would cost seconds: it delays every create of a kind that was established within the last two.
func (s *Store) writeDefinitions(ctx context.Context) (int, error) {
	definitions, err := Definitions()
	if err != nil {
		return 0, err
	}
	var puts []clientv3.Op
	for _, definition := range definitions {
		data, err := json.Marshal(established(definition))
		if err != nil {
			return 0, err
		}
		puts = append(puts, clientv3.OpPut(keyPrefix+"/apiextensions.k8s.io/customresourcedefinitions/"+definition.Name, string(data)))
	}
	_, err = s.client.Txn(ctx).Then(puts...).Commit()
	return len(definitions), err
}

// established returns the definition as the server's own controllers would have left it long ago.
func established(d apiextensionsv1.CustomResourceDefinition) apiextensionsv1.CustomResourceDefinition {
	longAgo := metav1.NewTime(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	if now := time.Now(); now.Before(longAgo.Time) {
		longAgo = metav1.NewTime(now.Add(-time.Hour))
	}
	d.UID, d.Generation, d.CreationTimestamp = types.UID(d.Name), 1, longAgo
	apiextensionsv1.SetDefaults_CustomResourceDefinition(&d)
	d.Status.AcceptedNames = d.Spec.Names
	d.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{
		{Type: apiextensionsv1.NamesAccepted, Reason: "NoConflicts", Message: "no conflicts found"},
		{Type: apiextensionsv1.Established, Reason: "InitialNamesAccepted", Message: "the initial names have been accepted"},
	}
	for i := range d.Status.Conditions {
		d.Status.Conditions[i].Status, d.Status.Conditions[i].LastTransitionTime = apiextensionsv1.ConditionTrue, longAgo
	}
	return d
}

package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/storage/driver"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/version"
)

// Uninstall removes Recua's workloads and rights. It refuses while Models exist, since only the controller can finish
// deleting those. With purge it deletes them first, and afterwards the CRDs and the namespace.
func (c Cluster) Uninstall(ctx context.Context, purge bool) error {
	var deployments appsv1.DeploymentList
	if err := c.Client.List(ctx, &deployments, ours...); err != nil {
		return err
	}
	helm, err := connectHelm(c.Config)
	if err != nil {
		return err
	}
	if _, err := helm.Releases.Last(release); errors.Is(err, driver.ErrReleaseNotFound) && len(deployments.Items) > 0 {
		return fmt.Errorf("there is no Helm release named %s; remove Recua with the tool that installed it", release)
	}
	if err := c.removeModels(ctx, purge); err != nil {
		return err
	}
	uninstall := action.NewUninstall(helm)
	uninstall.IgnoreNotFound, uninstall.WaitStrategy, uninstall.DeletionPropagation = true, helmkube.HookOnlyStrategy, "background"
	if _, err := uninstall.Run(release); err != nil {
		return err
	}
	if purge {
		return c.purge(ctx)
	}
	return c.await(ctx, func() (string, error) {
		var pods corev1.PodList
		err := c.Client.List(ctx, &pods, ours...)
		if len(pods.Items) > 0 {
			return "Recua's pods to stop", err
		}
		return "", err
	})
}

func (c Cluster) models(ctx context.Context) ([]v1alpha1.Model, error) {
	var models v1alpha1.ModelList
	if err := c.Client.List(ctx, &models); !meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	return models.Items, nil
}

func (c Cluster) removeModels(ctx context.Context, purge bool) error {
	models, err := c.models(ctx)
	if err != nil {
		return err
	}
	models = slices.DeleteFunc(models, func(model v1alpha1.Model) bool { return model.DeletionTimestamp != nil })
	if !purge && len(models) > 0 {
		return fmt.Errorf("the cluster still has Models (%d, such as %s); delete them first, or add --purge", len(models), client.ObjectKeyFromObject(&models[0]))
	}
	protected := func(model v1alpha1.Model) bool {
		return model.Spec.TerminationPolicy == v1alpha1.TerminationDoNotTerminate
	}
	if i := slices.IndexFunc(models, protected); i >= 0 {
		return fmt.Errorf("model %s has the terminationPolicy DoNotTerminate; change that with recua update first", client.ObjectKeyFromObject(&models[i]))
	}
	for i := range models {
		if err := c.Client.Delete(ctx, &models[i]); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return c.await(ctx, func() (string, error) {
		if models, err = c.models(ctx); len(models) > 0 {
			return fmt.Sprintf("model %s to drain and go", client.ObjectKeyFromObject(&models[0])), nil
		}
		return "", err
	})
}

func (c Cluster) purge(ctx context.Context) error {
	recua, err := loadChart(version.Version)
	if err != nil {
		return err
	}
	definitions, err := definitionsOf(recua)
	if err != nil {
		return err
	}
	objects := []client.Object{systemNamespace()}
	for _, definition := range definitions {
		objects = append(objects, definition)
	}
	for _, object := range objects {
		if err := c.Client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return c.await(ctx, func() (string, error) {
		for _, object := range objects {
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(object), object); err == nil || client.IgnoreNotFound(err) != nil {
				return object.GetName() + " to go", err
			}
		}
		return "", nil
	})
}

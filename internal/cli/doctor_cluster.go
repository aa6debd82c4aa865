package cli

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

func (a *app) checkCluster(ctx context.Context, f *findings) {
	t, err := a.connect()
	if err != nil {
		f.add(levelFail, "kubeconfig", "%v", err)
		return
	}
	if t.Local {
		a.checkMachine(ctx, f)
		return
	}
	f.add(levelOK, "kubeconfig", "%s, namespace %q", t, t.Namespace)
	if !a.checkModels(ctx, f, t) {
		return
	}
	a.checkDeployment(ctx, f, t, "controller")
	a.checkDeployment(ctx, f, t, "gateway")
	checkNodes(ctx, f, t)
	checkStorage(ctx, f, t)
	if _, err := t.RESTMapper().RESTMapping(schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute"}); err != nil {
		f.add(levelNote, "gateway-api", "not installed; only spec.expose needs it")
	} else {
		f.add(levelOK, "gateway-api", "installed")
	}
}

func (a *app) checkDeployment(ctx context.Context, f *findings, t *target, part string) {
	var deployment appsv1.Deployment
	switch err := t.Get(ctx, client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: "recua-" + part}, &deployment); {
	case apierrors.IsNotFound(err):
		f.add(levelFail, part, "not installed; run %s", a.clusterHint(t, "install"))
	case err != nil:
		f.add(levelNote, part, "not checked: %v", err)
	case deployment.Status.ReadyReplicas == 0:
		f.add(levelFail, part, "no pod is ready; see kubectl describe pods -n %s", v1alpha1.SystemNamespace)
	default:
		f.add(levelOK, part, "%d of %d pods ready, from %s", deployment.Status.ReadyReplicas, deployment.Status.Replicas, deployment.Spec.Template.Spec.Containers[0].Image)
	}
}

func checkNodes(ctx context.Context, f *findings, t *target) {
	var nodes corev1.NodeList
	if err := t.List(ctx, &nodes); err != nil {
		f.add(levelNote, "gpus", "not checked: %v", err)
		return
	}
	gpus := 0
	for _, node := range nodes.Items {
		gpus += engine.GPUs(corev1.ResourceRequirements{Limits: node.Status.Allocatable})
	}
	if gpus == 0 {
		f.add(levelNote, "gpus", "no node offers one; a GPU needs its vendor's device plugin")
	} else {
		f.add(levelOK, "gpus", "%d on %d nodes", gpus, len(nodes.Items))
	}
}

func checkStorage(ctx context.Context, f *findings, t *target) {
	var classes storagev1.StorageClassList
	if err := t.List(ctx, &classes); err != nil {
		f.add(levelNote, "storage", "not checked: %v", err)
		return
	}
	i := slices.IndexFunc(classes.Items, func(class storagev1.StorageClass) bool {
		return strings.EqualFold(class.Annotations["storageclass.kubernetes.io/is-default-class"], "true")
	})
	switch {
	case i < 0:
		f.add(levelNote, "storage", "no default StorageClass; a Model with spec.storage must give className")
	case classes.Items[i].AllowVolumeExpansion == nil || !*classes.Items[i].AllowVolumeExpansion:
		f.add(levelNote, "storage", "the default class %s cannot grow a volume", classes.Items[i].Name)
	default:
		f.add(levelOK, "storage", "the default class is %s", classes.Items[i].Name)
	}
}

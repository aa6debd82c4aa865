package install

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/version"
)

// Cluster is a cluster to install on.
type Cluster struct {
	Config *rest.Config
	Client client.Client
	// Progress gets a line whenever the work waits for something else.
	Progress func(line string)
}

// Options say how an install treats the one before it.
type Options struct {
	// Reset forgets the values that were given before.
	Reset bool
	// Downgrade lets older CRDs replace newer ones, so that the API server drops the fields that they lack.
	Downgrade bool
}

// Install installs or upgrades Recua, waits until it serves, and returns the chart's notes.
func (c Cluster) Install(ctx context.Context, values Values, o Options) (notes string, err error) {
	recua, err := loadChart(version.Version)
	if err != nil {
		return "", err
	}
	helm, err := connectHelm(c.Config)
	if err != nil {
		return "", err
	}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(systemNamespace()), &corev1.Namespace{}); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	apply := upgrade(helm, o.Reset)
	last, err := helm.Releases.Last(release)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		apply, err = firstInstall(helm), nil
	} else if err == nil {
		err = c.checkUpgrade(last, recua, values, o)
	}
	if err != nil {
		return "", err
	}

	// Bad values must change nothing, not even the CRDs.
	if _, err := apply(ctx, recua, values, action.DryRunServer); err != nil {
		return "", tidy(err)
	}
	c.Progress("applying the chart")
	if err := c.prepare(ctx, recua); err != nil {
		return "", err
	}
	// Helm leaves a release that it was kept from finishing unable to be upgraded, and it takes only moments.
	applied, err := apply(context.WithoutCancel(ctx), recua, values, action.DryRunNone)
	if err != nil {
		return "", tidy(err)
	}
	result, err := helmrelease.NewAccessor(applied)
	if err != nil {
		return "", err
	}
	return result.Notes(), c.awaitWorkloads(ctx)
}

// checkUpgrade refuses a downgrade, and says so when a new chart is about to run the old image.
func (c Cluster) checkUpgrade(last helmrelease.Releaser, recua *chart.Chart, values Values, o Options) error {
	installed, known := last.(*releasev1.Release)
	if !known {
		return errors.New("the release was written by a newer Helm; use that, or a newer Recua")
	}
	from, to := installed.Chart.Metadata, recua.Metadata
	if isDowngrade(from.Version, to.Version) && !o.Downgrade {
		return fmt.Errorf("the cluster has Recua %s, and this is %s; use the newer one, or add --allow-downgrade", from.AppVersion, to.AppVersion)
	}
	if image := installed.Config["image"]; from.AppVersion != to.AppVersion && image != nil && values["image"] == nil && !o.Reset {
		c.Progress(fmt.Sprintf("warning: the chart becomes %s, but the image stays %s; name the new one with --image", to.AppVersion, image))
	}
	return nil
}

type applier func(context.Context, *chart.Chart, Values, action.DryRunStrategy) (helmrelease.Releaser, error)

func firstInstall(helm *action.Configuration) applier {
	return func(ctx context.Context, recua *chart.Chart, values Values, dryRun action.DryRunStrategy) (helmrelease.Releaser, error) {
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.DryRunStrategy = release, v1alpha1.SystemNamespace, dryRun
		install.WaitStrategy, install.SkipCRDs = helmkube.HookOnlyStrategy, true
		return install.RunWithContext(ctx, recua, values)
	}
}

func upgrade(helm *action.Configuration, reset bool) applier {
	return func(ctx context.Context, recua *chart.Chart, values Values, dryRun action.DryRunStrategy) (helmrelease.Releaser, error) {
		upgrade := action.NewUpgrade(helm)
		upgrade.Namespace, upgrade.DryRunStrategy, upgrade.WaitStrategy = v1alpha1.SystemNamespace, dryRun, helmkube.HookOnlyStrategy
		upgrade.ResetValues, upgrade.ResetThenReuseValues = reset, !reset
		upgrade.ServerSideApply, upgrade.ForceConflicts, upgrade.MaxHistory = "true", true, 5
		return upgrade.RunWithContext(ctx, release, recua, values)
	}
}

// Render returns all that Install would apply to an empty cluster, as YAML. It needs no cluster.
func Render(ctx context.Context, values Values) (string, error) {
	recua, err := loadChart(version.Version)
	if err != nil {
		return "", err
	}
	install := action.NewInstall(quietHelm())
	install.ReleaseName, install.Namespace, install.DryRunStrategy = release, v1alpha1.SystemNamespace, action.DryRunClient
	install.IncludeCRDs = true
	if install.KubeVersion, err = common.ParseKubeVersion("1.30.0"); err != nil {
		return "", err
	}
	rendered, err := install.RunWithContext(ctx, recua, values)
	if err != nil {
		return "", tidy(err)
	}
	result, err := helmrelease.NewAccessor(rendered)
	if err != nil {
		return "", err
	}
	namespace, err := yaml.Marshal(systemNamespace())
	return string(namespace) + result.Manifest(), err
}

func systemNamespace() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SystemNamespace},
	}
}

// prepare makes the namespace, and applies the CRDs, which Helm would never upgrade.
func (c Cluster) prepare(ctx context.Context, recua *chart.Chart) error {
	if err := c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: systemNamespace().ObjectMeta}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	definitions, err := definitionsOf(recua)
	for _, definition := range definitions {
		if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(definition), client.FieldOwner(release), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying the CRD %s: %w", definition.GetName(), err)
		}
	}
	return err
}

func definitionsOf(recua *chart.Chart) ([]*unstructured.Unstructured, error) {
	var definitions []*unstructured.Unstructured
	for _, file := range recua.CRDObjects() {
		definition := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(file.File.Data, definition); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		definitions = append(definitions, definition)
	}
	return definitions, nil
}

// unquoted matches the complaint about a label, an annotation or a selector whose value was not taken as text.
var unquoted = regexp.MustCompile(`(nodeSelector|nnotations|labels)/[^']*': got (boolean|number), want string`)

// tidy puts Helm's account of bad values on one line.
func tidy(err error) error {
	text := strings.Join(strings.Fields(err.Error()), " ")
	if _, faults, found := strings.Cut(text, "following chart(s): recua: - "); found {
		if unquoted.MatchString(faults) {
			return fmt.Errorf("values: %s; quote it in a file, or use --set-string", faults)
		}
		return fmt.Errorf("values: %s; docs/kubernetes.md lists them all", faults)
	}
	if _, fault, found := strings.Cut(text, "execution error at ("); found {
		_, fault, _ = strings.Cut(fault, "): ")
		return fmt.Errorf("values: %s", fault)
	}
	return err
}

// await calls check until it has nothing to wait for, and shows each new thing that it does wait for.
func (c Cluster) await(ctx context.Context, check func() (waitingFor string, err error)) error {
	for last := ""; ; {
		waitingFor, err := check()
		switch {
		case ctx.Err() != nil && last != "":
			return fmt.Errorf("still waiting for %s (%w); see kubectl -n %s describe pods", last, ctx.Err(), v1alpha1.SystemNamespace)
		case err != nil || waitingFor == "":
			return err
		case waitingFor != last:
			c.Progress("waiting for " + waitingFor)
		}
		last = waitingFor
		time.Sleep(250 * time.Millisecond)
	}
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/install"
)

type installOptions struct {
	install.Options
	install.Given
	waiting
	image, auth string
	dryRun      bool
}

func newInstall(a *app) *cobra.Command {
	var o installOptions
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Recua on a cluster",
		Long: `Applies the embedded Helm chart and its CRDs in the namespace recua-system, and waits until Recua serves.

Run again, it upgrades, and keeps the values given before. An upgrade restarts no engine.`,
		Example: `  recua install --context prod --image registry.example.com/recua:v1.0.0
  recua install --context prod --set engineTLS.enabled=true --set 'permissions.external={search}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "Recua's image (default as given before, else localhost/recua:VERSION)")
	choiceFlag(cmd, &o.auth, "auth", "whether callers need a key: required or none (default as installed, else required)", "required", "none")
	flags.StringArrayVarP(&o.Files, "values", "f", nil, "a file of chart values; may be repeated")
	flags.StringArrayVar(&o.Sets, "set", nil, "one chart value, as NAME=VALUE; may be repeated")
	flags.StringArrayVar(&o.Strings, "set-string", nil, "as --set, for text that looks like a number or a boolean")
	flags.BoolVar(&o.Reset, "reset-values", false, "forget the values given before")
	flags.BoolVar(&o.Downgrade, "allow-downgrade", false, "replace a newer version, whose new fields are then lost")
	dryRunFlagFor(cmd, &o.dryRun, "print the manifests of a new install, and contact no cluster")
	durationFlag(cmd, &o.timeout, "timeout", 10*time.Minute, "how long to wait; 0 is without end")
	acceptYes(cmd)
	return cmd
}

func (o installOptions) values() (install.Values, error) {
	values, err := o.Read()
	for name, value := range map[string]string{"image": o.image, "auth": o.auth} {
		if err == nil && value != "" {
			values[name] = value
		}
	}
	return values, err
}

func (o installOptions) run(ctx context.Context, a *app) error {
	if a.namespace != "" && a.namespace != v1alpha1.SystemNamespace {
		a.notef("warning: -n is ignored: Recua runs in %s, and serves the Models of every namespace", v1alpha1.SystemNamespace)
	}
	values, err := o.values()
	if err != nil {
		return err
	}
	if o.dryRun {
		manifests, err := install.Render(ctx, values)
		if err == nil {
			_, err = io.WriteString(a.Out, manifests)
		}
		return err
	}
	t, cluster, err := a.installTarget()
	if err != nil {
		return err
	}
	ctx, cancel := o.bound(ctx)
	defer cancel()
	notes, err := cluster.Install(ctx, values, o.Options)
	if err != nil {
		return err
	}
	a.printf("Recua is running on %s.", t)
	aim := shellJoin(append([]string{"--context", t.Context}, when(a.kubeconfig != "", "--kubeconfig", a.kubeconfig)...))
	a.notef("\n%s", strings.NewReplacer("--context CONTEXT", aim, "kubectl ", "kubectl "+aim+" ").Replace(strings.TrimSpace(notes)))
	return nil
}

func (a *app) installTarget() (*target, install.Cluster, error) {
	t, err := a.connectCluster()
	if err != nil {
		return nil, install.Cluster{}, err
	}
	if t.Local {
		return nil, install.Cluster{}, errors.New("that context is recua up on this machine, which needs no install; name a cluster with --context")
	}
	return t, install.Cluster{Config: t.Config, Client: t, Progress: func(line string) { a.notef("%s", oneLine(line)) }}, nil
}

type uninstallOptions struct {
	consent
	waiting
	purge bool
}

func newUninstall(a *app) *cobra.Command {
	var o uninstallOptions
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Recua from a cluster",
		Long: `Removes the controller and the gateway, and refuses while Models exist.

Presets, keys and policies stay for a later install, unless --purge is given.`,
		Example: `  recua uninstall --context staging
  recua uninstall --context staging --purge --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	o.consent.addFlags(cmd)
	cmd.Flags().BoolVar(&o.purge, "purge", false, "also delete all Models, the CRDs with all their objects, and the namespace recua-system")
	durationFlag(cmd, &o.timeout, "timeout", 15*time.Minute, "how long to wait; 0 is without end")
	return cmd
}

func (o uninstallOptions) run(ctx context.Context, a *app) error {
	t, cluster, err := a.installTarget()
	if err != nil {
		return err
	}
	if o.purge {
		if err := a.confirm(ctx, o.consent, fmt.Sprintf("delete Recua with all its Models, keys and policies from %s", t)); err != nil {
			return err
		}
	}
	ctx, cancel := o.bound(ctx)
	defer cancel()
	if err := cluster.Uninstall(ctx, o.purge); err != nil {
		return err
	}
	a.printf("Recua is removed from %s.", t)
	return nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/install"
)

type installOptions struct {
	image, auth   string
	files, sets   []string
	reset, dryRun bool
	timeout       time.Duration
}

func newInstall(a *app) *cobra.Command {
	var o installOptions
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Recua on a cluster",
		Long: `Install applies the embedded Helm chart and its CRDs in the namespace recua-system, and waits until Recua serves.

Run again, it upgrades, and keeps the values given before. An upgrade restarts no engine.`,
		Example: `  recua install --context prod --image registry.example.com/recua:0.1.0
  recua install --context prod --set engineTLS.enabled=true --set 'permissions.external={search}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "Recua's image (default as given before, else localhost/recua:VERSION)")
	flags.StringVar(&o.auth, "auth", "", "whether callers need a key: required or none (default as installed, else required)")
	flags.StringArrayVarP(&o.files, "values", "f", nil, "a file of chart values; may be repeated")
	flags.StringArrayVar(&o.sets, "set", nil, "one chart value, as NAME=VALUE; may be repeated")
	flags.BoolVar(&o.reset, "reset-values", false, "forget the values given before")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the manifests of a new install, and contact no cluster")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long to wait")
	return cmd
}

func (o installOptions) values() (install.Values, error) {
	if o.auth != "" && o.auth != "required" && o.auth != "none" {
		return nil, usagef("--auth is required or none, not %q", o.auth)
	}
	values, err := install.ReadValues(o.files, o.sets)
	for name, value := range map[string]string{"image": o.image, "auth": o.auth} {
		if err == nil && value != "" {
			values[name] = value
		}
	}
	return values, err
}

func (o installOptions) run(ctx context.Context, a *app) error {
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
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	notes, err := cluster.Install(ctx, values, o.reset)
	if err != nil {
		return err
	}
	a.printf("Recua is running on %s.", t)
	a.notef("\n%s", strings.NewReplacer("CONTEXT", t.Context, "kubectl ", "kubectl --context "+t.Context+" ").Replace(strings.TrimSpace(notes)))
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
	purge   bool
	timeout time.Duration
}

func newUninstall(a *app) *cobra.Command {
	var o uninstallOptions
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Recua from a cluster",
		Long: `Uninstall removes the controller and the gateway, and refuses while Models exist.

Presets, keys and policies stay for a later install, unless --purge is given.`,
		Example: `  recua uninstall --context staging
  recua uninstall --context staging --purge --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.purge, "purge", false, "also delete all Models, the CRDs with all their objects, and the namespace recua-system")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 15*time.Minute, "how long to wait")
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
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	if err := cluster.Uninstall(ctx, o.purge); err != nil {
		return err
	}
	a.printf("Recua is removed from %s.", t)
	return nil
}

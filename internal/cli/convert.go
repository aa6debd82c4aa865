package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/convert"
	"recua.dev/recua/internal/manifest"
)

type convertOptions struct {
	selection
	files                      []string
	gateway                    string
	strict, quiet, fromCluster bool
}

func newConvert(a *app) *cobra.Command {
	var o convertOptions
	cmd := &cobra.Command{
		Use:   "convert -f FILE",
		Short: "Turn manifests of KServe, MaaS, KubeBlocks, KubeRay and KubeAI into Recua's",
		Long: `Writes Recua's manifests to standard output, and passes other kinds through unchanged. It changes nothing, and needs
no server unless it reads from one. Give files that refer to each other in one run.

Each field that is not carried over gets a line on standard error: a note if it is not needed, and a warning if
behaviour differs or something is left to do.`,
		Example: "  recua convert -f kserve/ > models.yaml\n  recua convert --from-cluster --context prod -A --strict",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	filesFlag(cmd, &o.files)
	cmd.Flags().BoolVar(&o.fromCluster, "from-cluster", false, "convert the live objects of a cluster")
	cmd.Flags().BoolVar(&o.strict, "strict", false, "fail, and write nothing, if there is a warning")
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "show warnings but no notes")
	cmd.Flags().StringVar(&o.gateway, "default-gateway", "kserve/kserve-ingress-gateway", "the Gateway that your KServe uses by default, as `NAMESPACE/NAME`")
	o.addFlags(cmd)
	return cmd
}

func (o *convertOptions) run(ctx context.Context, a *app) error {
	result, err := o.convert(ctx, a)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		if note.Warning || !o.quiet {
			a.notef("%s", note)
		}
	}
	if count := result.Warnings(); o.strict && count > 0 {
		return fmt.Errorf("--strict allows no warning (%d above), so nothing was written; act on them, or leave out --strict", count)
	}
	texts := make([]string, len(result.Documents))
	for i, d := range result.Documents {
		text, err := d.YAML()
		if err != nil {
			return err
		}
		texts[i] = string(text)
	}
	_, err = fmt.Fprint(a.Out, strings.Join(texts, "---\n"))
	return err
}

func (o *convertOptions) convert(ctx context.Context, a *app) (convert.Result, error) {
	namespace, name, _ := strings.Cut(o.gateway, "/")
	options := convert.Options{Namespace: a.namespace, Gateway: v1alpha1.GatewayRef{Namespace: namespace, Name: name}}
	switch {
	case namespace == "" || name == "":
		return convert.Result{}, usagef("write --default-gateway as NAMESPACE/NAME")
	case o.fromCluster == (len(o.files) > 0):
		return convert.Result{}, usagef("give either -f FILE or --from-cluster")
	case !o.fromCluster && o.selection != (selection{}):
		return convert.Result{}, usagef("-A and -l select live objects; add --from-cluster, or leave them out")
	case !o.fromCluster:
		return interruptible(ctx, func() (convert.Result, error) {
			documents, err := manifest.Read(o.files, a.In)
			if err != nil {
				return convert.Result{}, err
			}
			return convert.Convert(documents, options)
		})
	}
	t, err := a.connectCluster()
	if err != nil {
		return convert.Result{}, err
	}
	list, err := o.options(t)
	if err != nil {
		return convert.Result{}, err
	}
	result, err := convert.FromCluster(ctx, t, list, options)
	if err == nil && len(result.Documents)+len(result.Notes) == 0 {
		err = fmt.Errorf("%s has nothing to convert there; name a namespace with -n, or all with -A", t)
	}
	return result, err
}

// convertForApply converts the foreign documents of a manifest, and shows the warnings.
func (a *app) convertForApply(ctx context.Context, t *target, documents []manifest.Document) ([]manifest.Document, error) {
	if !slices.ContainsFunc(documents, convert.Knows) {
		return documents, nil
	}
	options := convert.Options{Namespace: t.Namespace}
	namespaces := []string{t.Namespace, v1alpha1.SystemNamespace}
	for _, d := range documents {
		if d.Namespace != "" && !slices.Contains(namespaces, d.Namespace) {
			namespaces = append(namespaces, d.Namespace)
		}
	}
	for _, namespace := range namespaces {
		// Without the right to list Presets, a config must be among the documents.
		var presets v1alpha1.PresetList
		if t.List(ctx, &presets, client.InNamespace(namespace)) == nil {
			options.Presets = append(options.Presets, presets.Items...)
		}
	}
	result, err := interruptible(ctx, func() (convert.Result, error) { return convert.Convert(documents, options) })
	if err != nil {
		return nil, err
	}
	for _, note := range result.Notes {
		if note.Warning {
			a.notef("%s", note)
		}
	}
	if notes := len(result.Notes) - result.Warnings(); notes > 0 {
		a.notef("converted, with %d notes that recua convert shows", notes)
	}
	documents = slices.DeleteFunc(result.Documents, func(d manifest.Document) bool {
		skipped := t.Local && !d.Ours() && d.Kind != "Secret"
		if skipped {
			a.notef("%s:%d: skipped, since this machine has no kind %s", d.File, d.Line, d.Kind)
		}
		return skipped
	})
	if len(documents) == 0 {
		return nil, errors.New("these manifests come to no object; see the warnings above")
	}
	return documents, nil
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights"
)

func newCache(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cache",
		Short:   "List and remove downloaded weights",
		Example: "  recua cache list\n  recua cache prune --dry-run",
	}
	cmd.AddCommand(newCacheList(a), newCachePrune(a))
	return cmd
}

func newCacheList(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the weights on this machine",
		Example: "  recua cache list -o wide",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.listCache(output) },
	}
	output.addReportFlag(cmd)
	return cmd
}

func (a *app) listCache(output format) error {
	h, err := a.localHome()
	if err != nil {
		return err
	}
	entries, err := weights.Cache(h.Cache()).List()
	switch {
	case err != nil:
		return err
	case output.structured():
		return output.print(a.Out, entries)
	case len(entries) == 0:
		a.notef("No weights in %s.", h.Cache())
		return nil
	}
	out := newTable(a.Out, slices.Concat([]string{"SOURCE", "FORMAT", "SIZE", "STATE", "USED"}, when(output.wide(), "DIGEST", "PATH"))...)
	for _, e := range entries {
		out.row(slices.Concat([]string{strings.Join(e.Sources, ","), string(e.Format), humanize.IBytes(uint64(e.Size)), entryState(e), age(metav1.NewTime(e.LastUsed))},
			when(output.wide(), e.Digest, e.Path))...)
	}
	return out.flush()
}

func entryState(e weights.Entry) string {
	switch {
	case e.Partial && e.InUse:
		return "downloading"
	case e.Partial:
		return "partial"
	case e.InUse:
		return "in-use"
	}
	return "cached"
}

type pruneOptions struct {
	all, dryRun bool
	olderThan   time.Duration
}

func newCachePrune(a *app) *cobra.Command {
	var o pruneOptions
	cmd := &cobra.Command{
		Use:   "prune [SOURCE...]",
		Short: "Remove weights that no Model needs",
		Long: `Removes the weights that no Model or Preset names, or only those of the given sources.
Weights that an engine is using, or that are downloading, are never removed.`,
		Example: "  recua cache prune --older-than 7d\n  recua cache prune hf://Qwen/Qwen2.5-7B-Instruct",
		Args:    cobra.ArbitraryArgs,
		RunE:    func(cmd *cobra.Command, sources []string) error { return o.run(cmd.Context(), a, sources) },
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "also remove the weights of Models that are not running")
	durationFlag(cmd, &o.olderThan, "older-than", 0, "remove only what was last started longer ago than this")
	dryRunFlag(cmd, &o.dryRun)
	acceptYes(cmd)
	return cmd
}

func (o *pruneOptions) run(ctx context.Context, a *app, sources []string) error {
	h, err := a.localHome()
	if err != nil {
		return err
	}
	var keep []string
	if !o.all && len(sources) == 0 && everRan(h.Store()) {
		if _, err := h.Running(); err != nil {
			return errors.New("recua up is not running, so nothing tells which weights its Models need; start it, name the sources to remove, or add --all")
		}
		if keep, err = a.namedSources(ctx); err != nil {
			return err
		}
	}
	unwanted := func(e weights.Entry) bool {
		return !e.InUse && (len(sources) == 0 || e.From(sources...)) && !e.From(keep...) && time.Since(e.LastUsed) >= o.olderThan
	}
	cache := weights.Cache(h.Cache())
	entries, err := cache.List()
	if err != nil {
		return err
	}
	for _, source := range sources {
		if !slices.ContainsFunc(entries, func(e weights.Entry) bool { return e.From(source) }) {
			return fmt.Errorf("%s is not in the cache; see recua cache list", source)
		}
	}
	removed := slices.DeleteFunc(slices.Clone(entries), func(e weights.Entry) bool { return !unwanted(e) })
	if !o.dryRun {
		removed, err = cache.Prune(unwanted)
	}
	var size int64
	for _, e := range removed {
		size += e.Size
		a.printf("%s removed%s", strings.Join(e.Sources, ","), dryRunNote(o.dryRun))
	}
	a.notef("%s removed, %d kept%s", humanize.IBytes(uint64(size)), len(entries)-len(removed), dryRunNote(o.dryRun))
	return err
}

func everRan(store string) bool {
	_, err := os.Stat(store)
	return err == nil
}

// namedSources returns the sources that Models, their revisions and Presets name, in every namespace.
func (a *app) namedSources(ctx context.Context) (sources []string, err error) {
	t, err := a.connectLocal()
	if err != nil {
		return nil, err
	}
	var models v1alpha1.ModelList
	var presets v1alpha1.PresetList
	var revisions v1alpha1.RevisionList
	if err := cmp.Or(t.List(ctx, &models), t.List(ctx, &presets), t.List(ctx, &revisions)); err != nil {
		return nil, err
	}
	add := func(s v1alpha1.Settings) {
		sources = append(sources, s.Source)
		for _, adapter := range s.Adapters {
			sources = append(sources, adapter.Source)
		}
	}
	for _, m := range models.Items {
		add(m.Spec.Settings)
	}
	for _, p := range presets.Items {
		add(p.Spec)
	}
	for _, r := range revisions.Items {
		add(r.Spec.Settings)
	}
	return sources, nil
}

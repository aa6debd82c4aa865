package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/controller"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/weights"
)

// keptLogs is how many of a Model's Replicas keep their logs while nothing of them runs.
const keptLogs = 8

// startLog makes way for the log of a member's next run.
func (h *Host) startLog(spec launch.Spec) error {
	if err := os.MkdirAll(filepath.Dir(spec.LogFile), 0o700); err != nil {
		return err
	}
	err := os.Rename(spec.LogFile, h.options.Home.PreviousLog(spec.Namespace, spec.Workload.Model, spec.Replica, spec.Member))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// pruneLogs removes the oldest logs of the Replica's Model. Only a start adds any. The caller holds mu.
func (h *Host) pruneLogs(replica *v1alpha1.Replica) {
	type folder struct {
		path     string
		modified time.Time
	}
	dir := h.options.Home.Logs(replica.Namespace, replica.Spec.Model)
	entries, _ := os.ReadDir(dir)
	var unused []folder
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && h.members[types.NamespacedName{Namespace: replica.Namespace, Name: entry.Name()}] == nil {
			unused = append(unused, folder{filepath.Join(dir, entry.Name()), info.ModTime()})
		}
	}
	slices.SortFunc(unused, func(a, b folder) int { return b.modified.Compare(a.modified) })
	for _, old := range unused[min(keptLogs, len(unused)):] {
		if err := os.RemoveAll(old.path); err != nil {
			slog.Warn("removing an old log", "error", err)
		}
	}
}

// CleanUp removes what a deleted Model leaves on this machine. It is the controller's hook of that name.
func (h *Host) CleanUp(_ context.Context, removal controller.Removal) error {
	if err := os.RemoveAll(h.options.Home.Logs(removal.Model.Namespace, removal.Model.Name)); err != nil {
		return fmt.Errorf("removing logs: %w", err)
	}
	if removal.Policy != v1alpha1.TerminationWipeOut {
		return nil
	}
	return weights.Cache(h.options.Home.Cache()).Remove(removal.Sources, removal.InUse)
}

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

// A method is one way to fill an engine's folder.
type method struct {
	// needs is the program without which the method is passed over.
	needs   string
	title   string
	install func(context.Context, job) error
}

// A job is one attempt at an install.
type job struct {
	// tool is the path of the program that the method needs.
	tool, prefix string
	progress     io.Writer
}

// Installable lists the engines that Install knows.
func Installable() []v1alpha1.EngineType {
	return []v1alpha1.EngineType{v1alpha1.EngineLlamaCpp, v1alpha1.EngineTransformers}
}

// Install puts an engine into the folder by the first method that works here, and returns its program. One that is
// there already is kept, unless again is set.
func (d Dir) Install(ctx context.Context, t v1alpha1.EngineType, again bool, progress io.Writer) (string, error) {
	ways := methods(t)
	if len(ways) == 0 {
		return "", notInstallable(t)
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(d.prefix(t) + ".lock")
	if free, _ := lock.TryLock(); !free {
		_, _ = fmt.Fprintf(progress, "waiting for another install of %s\n", t)
		if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
			return "", err
		}
	}
	defer func() { _ = lock.Unlock() }()

	_, err := os.Stat(d.unfinished(t))
	if program, found := d.findInside(t); found && err != nil && !again {
		return program, nil
	}
	if err := os.WriteFile(d.unfinished(t), nil, 0o600); err != nil {
		return "", err
	}
	program, err := d.tryEach(ctx, t, ways, progress)
	if err != nil {
		return "", err
	}
	return program, os.Remove(d.unfinished(t))
}

func notInstallable(t v1alpha1.EngineType) error {
	if t == v1alpha1.EngineVLLM || t == v1alpha1.EngineSGLang {
		return fmt.Errorf("the right build of %s depends on your GPU; %s", t, engine.HowToInstall(t))
	}
	return fmt.Errorf("cannot install %q; choose llamacpp or transformers", t)
}

func (d Dir) tryEach(ctx context.Context, t v1alpha1.EngineType, ways []method, progress io.Writer) (string, error) {
	var failures, missing []string
	for _, way := range ways {
		tool, found := lookPath(way.needs)
		if way.needs != "" && !found {
			missing = append(missing, way.needs)
			continue
		}
		_, _ = fmt.Fprintf(progress, "installing %s %s\n", engine.Of(t).Title, way.title)
		program, err := d.try(ctx, t, way, job{tool: tool, prefix: d.prefix(t), progress: progress})
		if err == nil || ctx.Err() != nil {
			return program, ctx.Err()
		}
		failures = append(failures, way.title+": "+err.Error())
	}
	if len(failures) == 0 {
		return "", fmt.Errorf("nothing here can install %s; first install one of %s", t, strings.Join(missing, ", "))
	}
	return "", fmt.Errorf("could not install %s %s; check the network and the disk, or install it yourself and put %s on PATH",
		t, strings.Join(failures, "; nor "), engine.Programs(t)[0])
}

func (d Dir) try(ctx context.Context, t v1alpha1.EngineType, way method, j job) (program string, err error) {
	if err := os.RemoveAll(j.prefix); err != nil {
		return "", err
	}
	if err := way.install(ctx, j); err != nil {
		return "", errors.Join(err, os.RemoveAll(j.prefix))
	}
	program, found := d.findInside(t)
	if !found {
		return "", fmt.Errorf("the package has no %s", engine.Programs(t)[0])
	}
	// A build for another system installs well enough, and shows itself only when run.
	if output, err := exec.CommandContext(ctx, program, "--help").CombinedOutput(); err != nil {
		return "", fmt.Errorf("it does not run here (%w): %s", err, lastLine(string(output)))
	}
	return program, nil
}

// link makes the folder's bin stand for the one into which a package manager put the programs.
func (j job) link(bin string) error {
	if err := os.MkdirAll(j.prefix, 0o755); err != nil {
		return err
	}
	return os.Symlink(bin, filepath.Join(j.prefix, "bin"))
}

package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/engine/local"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/weights"
	"recua.dev/recua/internal/weights/source"
)

const reasonMissing = "EngineMissing"

// noFormat is one that no source has. Asking for it brings a list of those that the source does have, and no download.
const noFormat source.Format = "none"

// prepare settles the engine's type and gets the weights. Whatever can be known to fail does so before the download.
func (m *member) prepare(ctx context.Context) error {
	spec := &m.start.Spec
	if err := engine.Validate(*spec); err != nil {
		return failf("Refused", "%v", err)
	}
	candidates := []v1alpha1.EngineType{spec.Engine.Type}
	if spec.Engine.Type == "" {
		candidates = engine.Candidates(*spec, local.Dir(m.spec.EnginesDir).Installed())
	} else if m.runsEngine() {
		if _, err := m.program(); err != nil {
			return err
		}
	}
	if spec.Source != "" {
		w, err := m.fetchWeights(ctx, candidates)
		if err != nil {
			return err
		}
		m.undo = append(m.undo, func() { _ = w.Close() })
		m.start.Weights, m.start.Projector = w.Path, w.Projector
		if spec.Engine.Type == "" {
			spec.Engine.Type = engine.Choose(candidates, w.Format)
		}
		m.board.change(func(s *launch.Status) { s.WeightsDigest = w.Digest })
	}
	m.board.change(func(s *launch.Status) {
		s.Phase, s.Message, s.Download, s.Engine = v1alpha1.ReplicaStarting, "", nil, spec.Engine.Type
	})
	return nil
}

func (m *member) fetchWeights(ctx context.Context, candidates []v1alpha1.EngineType) (*weights.Weights, error) {
	spec := m.start.Spec
	formats := engine.Formats(candidates)
	if len(candidates) == 0 {
		formats = []source.Format{noFormat}
	}
	w, err := m.fetch(ctx, weights.Request{Source: spec.Source, Digest: spec.WeightsDigest, Formats: formats, Progress: func(done, total int64) {
		m.board.change(func(s *launch.Status) {
			s.Phase, s.Message, s.Download = v1alpha1.ReplicaDownloading, "downloading the weights", &v1alpha1.Progress{Done: done, Total: total}
		})
	}})
	if mismatch, ok := errors.AsType[*weights.FormatError](err); ok {
		return nil, explainFormat(spec, mismatch.Have)
	}
	if err != nil {
		return nil, failf(weights.Reason(err), "%v", err)
	}
	return w, nil
}

// explainFormat names the way out when no engine at hand runs the weights that a source has.
func explainFormat(spec v1alpha1.ReplicaSpec, have []source.Format) error {
	named := spec.Engine.Type
	if len(have) == 0 {
		return failf(weights.ReasonFormat, "the source holds no weights in a known format; %s", engine.WayOut(named, nil))
	}
	if named != "" {
		return failf(weights.ReasonFormat, "%s cannot run %s weights; %s", engine.Of(named).Title, have[0], engine.WayOut(named, have))
	}
	able := engine.Choose(engine.Candidates(spec, engine.Types()), have[0])
	// Unless the simplest engine for the weights would do, the spec asks for more than that one has.
	spec.Engine.Type = v1alpha1.EngineTransformers
	if have[0] == source.GGUF {
		spec.Engine.Type = v1alpha1.EngineLlamaCpp
	}
	advice := engine.WayOut("", have)
	if err := engine.Validate(spec); err != nil && able == "" {
		return failf("Refused", "the weights are %s, and %v", have[0], err)
	} else if err != nil {
		advice = fmt.Sprintf("this Model needs %s: %s", engine.Of(able).Title, engine.HowToInstall(able))
	}
	return failf(reasonMissing, "no installed engine can run these %s weights; %s", have[0], advice)
}

// program returns the engine's program, with the arguments that engine.command gives it.
func (m *member) program() ([]string, error) {
	e := m.start.Spec.Engine
	if len(e.Command) > 0 {
		command := m.start.Expand(e.Command)
		// A program among the weights cannot be looked for until they are here.
		if m.start.Weights == "" && m.start.Spec.Source != "" && command[0] != e.Command[0] {
			return command, nil
		}
		path, err := exec.LookPath(command[0])
		if err != nil {
			return nil, failf(reasonMissing, "engine.command cannot be run: %v", err)
		}
		command[0], err = filepath.Abs(path)
		return command, err
	}
	if e.Type == v1alpha1.EngineSim {
		self, err := os.Executable()
		return []string{self, "sim"}, err
	}
	if path, found := local.Dir(m.spec.EnginesDir).Find(e.Type); found {
		return []string{path}, nil
	}
	return nil, m.missing(engine.Programs(e.Type)[0], engine.HowToInstall(e.Type))
}

// missing is the failure for a program that is not there. howToInstall applies on one machine.
func (m *member) missing(program, howToInstall string) error {
	if image := m.start.Spec.Engine.Image; m.spec.EnginesDir == "" && image != "" {
		return failf(reasonMissing, "the image %s has no %s on its PATH; set engine.image to one that has", image, program)
	}
	return failf(reasonMissing, "%s is not installed; %s", program, howToInstall)
}

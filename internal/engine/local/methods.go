package local

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"recua.dev/recua/api/v1alpha1"
)

// transformersVersion is the release whose serve command Recua is tested with.
const transformersVersion = "5.17"

func methods(t v1alpha1.EngineType) []method {
	switch t {
	case v1alpha1.EngineLlamaCpp:
		return append(forge(llamaCppPackage()),
			method{"brew", "with Homebrew", brew},
			method{"", "from its own releases", func(ctx context.Context, j job) error { return j.unpack(ctx, releaseURL()) }})
	case v1alpha1.EngineTransformers:
		return append(forge("python=3.12", "transformers="+transformersVersion, "pytorch-cpu", "accelerate",
			"fastapi", "uvicorn", "pydantic", "openai", "rich", "pillow", "requests", "python-multipart"),
			method{"uv", "with uv", uv}, method{"python3", "with pip", pip})
	}
	return nil
}

// llamaCppPackage leaves the build to the solver where there may be a GPU. Elsewhere it could pick one that wants a driver.
func llamaCppPackage() string {
	if _, hasGPU := lookPath("nvidia-smi"); hasGPU || runtime.GOOS == "darwin" {
		return "llama.cpp"
	}
	return "llama.cpp=*=cpu*"
}

// forge returns the ways to install packages from conda-forge.
func forge(packages ...string) []method {
	create := func(ctx context.Context, j job) error {
		return j.run(ctx, j.tool, append([]string{"create", "--yes", "--prefix", j.prefix, "--override-channels", "--channel", "conda-forge"}, packages...)...)
	}
	pixi := func(ctx context.Context, j job) error {
		if err := j.run(ctx, j.tool, "init", "--channel", "conda-forge", j.prefix); err != nil {
			return err
		}
		if err := j.run(ctx, j.tool, append([]string{"add", "--manifest-path", filepath.Join(j.prefix, "pixi.toml")}, packages...)...); err != nil {
			return err
		}
		return j.link(filepath.Join(".pixi", "envs", "default", "bin"))
	}
	return []method{{"micromamba", "with micromamba", create}, {"mamba", "with mamba", create}, {"conda", "with conda", create}, {"pixi", "with pixi", pixi}}
}

func brew(ctx context.Context, j job) error {
	if err := j.run(ctx, j.tool, "install", "llama.cpp"); err != nil {
		return err
	}
	prefix, err := exec.CommandContext(ctx, j.tool, "--prefix", "llama.cpp").Output()
	if err != nil {
		return err
	}
	return j.link(filepath.Join(strings.TrimSpace(string(prefix)), "bin"))
}

func transformersRequirements() []string {
	return []string{"transformers[serving]==" + transformersVersion + ".*", "pillow", "requests", "python-multipart"}
}

func uv(ctx context.Context, j job) error {
	if err := j.run(ctx, j.tool, "venv", "--python", "3.12", j.prefix); err != nil {
		return err
	}
	return j.run(ctx, j.tool, append([]string{"pip", "install", "--python", j.prefix, "--torch-backend", "auto"}, transformersRequirements()...)...)
}

func pip(ctx context.Context, j job) error {
	if err := j.run(ctx, j.tool, "-m", "venv", j.prefix); err != nil {
		return err
	}
	return j.run(ctx, filepath.Join(j.prefix, "bin", "pip"), append([]string{"install"}, transformersRequirements()...)...)
}

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"recua.dev/recua/internal/image"
	"recua.dev/recua/internal/testkit"
)

// BusyboxImage is on the node from the start. It has a shell and no engine.
const BusyboxImage = "localhost/busybox:test"

// Load puts an image on the node.
func (c *Cluster) Load(ctx context.Context, spec image.Spec) error {
	file, err := os.CreateTemp(c.dir, "image-*.tar")
	if err != nil {
		return err
	}
	_ = file.Close()
	defer func() { _ = os.Remove(file.Name()) }()
	spec.Config.Env = append(spec.Config.Env, "AWS_EC2_METADATA_DISABLED=true", "RAY_USAGE_STATS_ENABLED=0")
	if err := spec.Write(file.Name()); err != nil {
		return err
	}
	_, err = c.run(ctx, "ctr", "--namespace=k8s.io", "images", "import", file.Name())
	return err
}

func sandboxImage() image.Spec {
	spec := image.Spec{
		Tags: []string{BusyboxImage}, Arch: runtime.GOARCH,
		Config: v1.Config{Cmd: []string{"/bin/sleep", "2147483647"}, Env: []string{"PATH=/bin"}},
		Files:  map[string]string{}, Links: map[string]string{},
	}
	addBusybox(spec)
	return spec
}

func addBusybox(spec image.Spec) {
	spec.Files["/bin/busybox"], _ = exec.LookPath("busybox")
	for applet := range strings.FieldsSeq("sh sleep cat ls echo env wget httpd nc kill uname grep ps mkdir true false") {
		spec.Links["/bin/"+applet] = "busybox"
	}
}

// ToolImage describes an image that runs the programs of one set of hack/tools.sh. It holds only the C library: the
// node mounts the tools into every container, so no pod needs a host path and nothing large is copied. Without shell
// it has none, as a distroless engine image does.
func ToolImage(set string, shell bool, tags ...string) (image.Spec, error) {
	spec := image.Spec{
		Tags: tags, Arch: runtime.GOARCH,
		Config: v1.Config{Env: []string{"PATH=" + filepath.Join(testkit.ToolsDir(), set, "bin") + ":/bin"}},
		Files:  map[string]string{}, Links: map[string]string{},
	}
	for _, pattern := range []string{
		"/lib64/ld-linux*", "/lib/ld-linux*", "/lib/*-linux-gnu/lib[cm].so.6", "/lib/*-linux-gnu/libdl.so.2",
		"/lib/*-linux-gnu/libpthread.so.0", "/lib/*-linux-gnu/librt.so.1", "/lib/*-linux-gnu/libutil.so.1",
		"/lib/*-linux-gnu/libresolv.so.2", "/lib/*-linux-gnu/libtinfo.so.6",
	} {
		libraries, _ := filepath.Glob(pattern)
		for _, library := range libraries {
			spec.Files[library] = library
		}
	}
	if len(spec.Files) == 0 {
		return spec, fmt.Errorf("%w: the C library is not where Debian keeps it", ErrUnavailable)
	}
	if shell {
		addBusybox(spec)
		spec.Files["/bin/bash"] = "/bin/bash"
		spec.Links["/usr/bin/env"] = "/bin/busybox"
	}
	return spec, nil
}

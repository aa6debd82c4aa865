package cli

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/engine/local"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/runtime/host"
)

// Below these the weights of a 7B model, or of any, do not fit.
const (
	lowDisk  = 20e9
	fullDisk = 200e6
)

func (a *app) checkMachine(ctx context.Context, f *findings) {
	h, err := home.Find()
	if err == nil {
		err = checkHome(h)
	}
	if err != nil {
		f.add(levelFail, "home", "%v", err)
		return
	}
	f.add(levelOK, "home", "%s", h)
	checkDisk(f, h.Cache())
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		f.add(levelOK, "memory", "%s available of %s", humanize.IBytes(memory.Available), humanize.IBytes(memory.Total))
	}
	checkGPUs(f)
	checkEngines(f, local.Dir(h.Engines()))
	switch up, err := h.Running(); {
	case errors.Is(err, home.ErrNotRunning):
		f.add(levelNote, "up", "not running; recua up or recua serve starts it")
		checkPort(f)
	case err != nil:
		f.add(levelNote, "up", "%v", err)
	default:
		f.add(levelOK, "up", "running as process %d", up.PID)
		if t, err := a.connect(); err != nil {
			f.add(levelFail, "api", "%v", err)
		} else if a.checkModels(ctx, f, t) {
			checkGateway(ctx, f, t)
		}
	}
}

func checkHome(h home.Home) error {
	dir := nearestExisting(string(h))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || unix.Access(dir, unix.W_OK) != nil {
		return errors.New(dir + " is not a folder that you can write; set RECUA_HOME to one")
	}
	if info, err := os.Stat(h.Kubeconfig()); err == nil && info.Mode().Perm()&0o077 != 0 {
		return errors.New("other users can read the kubeconfig, and so run commands as you; run " + shellJoin([]string{"chmod", "600", h.Kubeconfig()}))
	}
	return h.CheckFormat()
}

func nearestExisting(path string) string {
	for path != filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

func checkDisk(f *findings, cache string) {
	var disk unix.Statfs_t
	if err := unix.Statfs(nearestExisting(cache), &disk); err != nil {
		f.add(levelFail, "disk", "%s: %v; set RECUA_CACHE to another folder", cache, err)
		return
	}
	free := disk.Bavail * uint64(disk.Bsize)
	l, advice := levelOK, ""
	if free < lowDisk {
		l, advice = levelNote, "; recua cache prune frees some, and RECUA_CACHE moves the cache"
	}
	if free < fullDisk {
		l = levelFail
	}
	f.add(l, "disk", "%s free for weights in %s%s", humanize.Bytes(free), cache, advice)
}

func checkGPUs(f *findings) {
	if gpus := host.GPUs(); len(gpus) > 0 {
		f.add(levelOK, "gpus", "%d to hand out", len(gpus))
	} else {
		f.add(levelNote, "gpus", "none to hand out; a Model that asks for one stays Pending")
	}
}

func checkEngines(f *findings, engines local.Dir) {
	found := false
	for _, kind := range engines.Installed() {
		if program, ok := engines.Find(kind); ok && kind != v1alpha1.EngineSim {
			f.add(levelOK, "engine", "%s: %s", kind, program)
			found = true
		}
	}
	if !found {
		f.add(levelNote, "engine", "none is installed, so only the simulator runs; %s", engine.HowToInstall(v1alpha1.EngineLlamaCpp))
	}
}

func checkPort(f *findings) {
	address := defaultListen()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		f.add(levelFail, "port", "%v; choose another address with RECUA_LISTEN or recua up --listen", err)
		return
	}
	_ = listener.Close()
	f.add(levelOK, "port", "%s is free", address)
}

func checkGateway(ctx context.Context, f *findings, t *target) {
	g, err := t.ownGateway(ctx, "")
	if err == nil {
		defer g.Close()
		var response *http.Response
		if response, err = g.do(ctx, http.MethodGet, "/readyz", nil); err == nil {
			err = response.Body.Close()
		}
	}
	if err != nil {
		f.add(levelFail, "gateway", "%v; see %s, or restart with recua down and recua up", err, t.Home.UpLog())
	} else {
		f.add(levelOK, "gateway", "ready at %s/v1", g.URL)
	}
}

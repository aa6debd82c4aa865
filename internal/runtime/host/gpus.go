package host

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const envVisibleDevices = "CUDA_VISIBLE_DEVICES"

// gpus are the devices that may be handed out, under the names that CUDA_VISIBLE_DEVICES takes.
type gpus struct {
	names []string
	// busOrder is true for nvidia-smi's numbers, which CUDA uses only when told to.
	busOrder bool
}

// GPUs returns the devices that a recua up with this process's environment would hand out.
func GPUs() []string { return findGPUs().names }

// findGPUs keeps to the devices that recua up itself was given, and else takes all that nvidia-smi lists.
func findGPUs() gpus {
	if visible, set := os.LookupEnv(envVisibleDevices); set {
		return gpus{names: deviceNames(visible)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	list, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index", "--format=csv,noheader").Output()
	if err != nil {
		if !errors.Is(err, exec.ErrNotFound) {
			slog.Warn("nvidia-smi failed, so no GPU is handed out", "error", err, "output", string(list))
		}
		return gpus{}
	}
	return gpus{names: deviceNames(string(list)), busOrder: true}
}

// deviceNames reads a list as CUDA does: it ends at the first entry that names no device, such as -1.
func deviceNames(list string) []string {
	var names []string
	for _, name := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if strings.Trim(name, "0123456789") != "" && !strings.HasPrefix(name, "GPU-") && !strings.HasPrefix(name, "MIG-") {
			break
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// variables confine a member to its devices. One that asked for none is left to see what recua up sees, so that a
// first Model uses the machine's GPU without being told to.
func (g gpus) variables(given []string) []string {
	if len(given) == 0 {
		return nil
	}
	variables := []string{envVisibleDevices + "=" + strings.Join(given, ",")}
	if g.busOrder {
		variables = append(variables, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	}
	return variables
}

// freeGPUs lists the devices that no member holds. The caller holds mu.
func (h *Host) freeGPUs(devices gpus) []string {
	free := slices.Clone(devices.names)
	for _, m := range h.all() {
		free = slices.DeleteFunc(free, func(name string) bool { return slices.Contains(m.GPUs, name) })
	}
	return free
}

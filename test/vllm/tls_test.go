//go:build vllm

package vllm

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
	"recua.dev/recua/test/rig"
)

// launchWithTLS runs a launcher as a pod would, since recua up gives its engines no certificate.
func launchWithTLS(t *testing.T, tlsDir string) (address string) {
	spec := launch.Spec{Version: launch.Version, Member: "0", Bind: "127.0.0.1", WorkDir: t.TempDir(), TLSDir: tlsDir, EnginesDir: testkit.ToolsDir()}
	spec.Workload = v1alpha1.ReplicaSpec{ServedName: "v", Source: "file://" + filepath.Join(testkit.ToolsDir(), "vllm", "tiny", "model")}
	spec.Workload.Engine.Type = v1alpha1.EngineVLLM
	spec.Ports = engine.PodPorts(spec.Workload)
	text, err := json.Marshal(spec)
	rig.Check(t, err)
	var log bytes.Buffer
	cmd := exec.Command(rig.Binary(), "launch")
	cmd.Env, cmd.Stdout = append(append(os.Environ(), plainVLLM()...), launch.EnvSpec+"="+string(text), launch.EnvEngineKey+"=secret"), &log
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || t.Failed() {
			t.Errorf("the launcher ended with %v:\n%s", err, &log)
		}
	})
	return fmt.Sprint("127.0.0.1:", spec.Ports.Engine)
}

func TestCertificatesAreRenewedWhileItRuns(t *testing.T) {
	root, err := trust.NewAuthorityPair(time.Now())
	rig.Check(t, err)
	authority, err := trust.LoadAuthority(root)
	rig.Check(t, err)
	gatewayTLS, err := trust.EngineTLS(root.Certificate)
	rig.Check(t, err)

	dir, address := t.TempDir(), ""
	for range 3 {
		pair, err := authority.Issue(trust.EngineName("default", "v"), time.Now(), time.Hour)
		rig.Check(t, err)
		rig.Check(t, errors.Join(os.WriteFile(filepath.Join(dir, "tls.key"), pair.Key, 0o600), os.WriteFile(filepath.Join(dir, "tls.crt"), pair.Certificate, 0o600)))
		if address == "" {
			address = launchWithTLS(t, dir)
		}
		want, _ := pem.Decode(pair.Certificate)
		testkit.Eventually(t, func() error {
			conn, err := tls.Dial("tcp", address, gatewayTLS("default", "v"))
			if err != nil {
				return err
			}
			if !bytes.Equal(conn.ConnectionState().PeerCertificates[0].Raw, want.Bytes) {
				err = errors.New("the old certificate is served")
			}
			return errors.Join(err, conn.Close())
		})
	}
}

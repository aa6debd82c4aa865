package launcher

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
)

func writeCertificate(t *testing.T, dir string, serial int64) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "tls.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "tls.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

func awaitCertificate(t *testing.T, address string, serial int64) {
	t.Helper()
	testkit.Eventually(t, func() error {
		conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if got := conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64(); got != serial {
			return fmt.Errorf("the certificate is number %d", got)
		}
		return nil
	})
}

func TestTLSIsRenewedWithoutARestart(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]string{"by the engine": `engine: {type: sim}`, "by the front": script(t, execSim)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := describe(t, fields)
			s.spec.TLSDir = t.TempDir()
			writeCertificate(t, s.spec.TLSDir, 1)
			e := s.start().ready()
			awaitCertificate(t, e.Address, 1)
			writeCertificate(t, s.spec.TLSDir, 2)
			awaitCertificate(t, e.Address, 2)
			if code, _ := send(t, http.MethodPost, chatURL(e), "wrong", chatBody("m", `"max_tokens":1`)); code != http.StatusUnauthorized {
				t.Errorf("a wrong key got %d", code)
			}
			finishesAStream(t, e, s)
		})
	}
}

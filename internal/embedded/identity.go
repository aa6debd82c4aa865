package embedded

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"recua.dev/recua/internal/atomicfile"
)

// identity is kept from one start to the next, so that a client that is watching carries on through a restart.
type identity struct {
	Port        int    `json:"port"`
	Token       string `json:"token"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// listen takes the port of the last start when it is free, and any other otherwise.
func listen(dir string) (identity, net.Listener, error) {
	file := filepath.Join(dir, "identity.json")
	var id identity
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &id) != nil || id.Token == "" {
		if id, err = newIdentity(); err != nil {
			return id, nil, err
		}
	}
	listener, err := net.Listen("tcp", id.address())
	if err != nil {
		id.Port = 0
		if listener, err = net.Listen("tcp", id.address()); err != nil {
			return id, nil, err
		}
	}
	id.Port = listener.Addr().(*net.TCPAddr).Port
	data, err := json.Marshal(id)
	if err == nil {
		err = atomicfile.Write(file, data)
	}
	if err != nil {
		_ = listener.Close()
		return id, nil, err
	}
	return id, listener, nil
}

func newIdentity() (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	// Clients pin this certificate, so an expiry would only lock the owner out.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "recua up"},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Now().AddDate(100, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return identity{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return identity{
		Token:       rand.Text() + rand.Text(),
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         keyPEM,
	}, err
}

func (id identity) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(id.Port)) }

func (id identity) restConfig() *rest.Config {
	return &rest.Config{
		Host:               "https://" + id.address(),
		BearerToken:        id.Token,
		TLSClientConfig:    rest.TLSClientConfig{CAData: id.Certificate},
		QPS:                -1,
		DisableCompression: true,
	}
}

// WriteKubeconfig writes a file, readable by its owner alone, with which any Kubernetes client reaches the server.
func (s *Server) WriteKubeconfig(path string) error {
	const name = "recua"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData, DisableCompression: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: s.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: "default"}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

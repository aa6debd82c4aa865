package install

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/image"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

const valkeyImage = "localhost/valkey:test"

// loadNewerImages gives the node Valkey, and Recua under the name that it returns.
func loadNewerImages(t *testing.T) string {
	testkit.Tool(t, "valkey", "valkey-server")
	recua, recuaErr := image.Recua(rig.Binary(), runtime.GOARCH)
	valkey, valkeyErr := cluster.ToolImage("valkey", false, valkeyImage)
	rig.Check(t, errors.Join(recuaErr, valkeyErr))
	recua.Tags = []string{"localhost/recua:newer"}
	rig.Check(t, errors.Join(rig.Kubernetes(t).Load(t.Context(), recua), rig.Kubernetes(t).Load(t.Context(), valkey)))
	return recua.Tags[0]
}

func nodeCache(t *testing.T) string { return rig.Kubernetes(t).VolumeDir("node", "cache") }

func optionValues(t *testing.T, r *rig.Rig) string {
	giveGatewayACertificate(t, r)
	return "engineTLS.enabled=true,engineTLS.lifetime=90s,gateway.tlsSecret=public,valkey.install=true,valkey.image=" + valkeyImage +
		",ingress.enabled=true,nodeCache.enabled=true,nodeCache.path=" + nodeCache(t)
}

func options(t *testing.T, old *rig.Rig) {
	for name, test := range map[string]func(*testing.T, *rig.Rig){
		"engines' certificates are renewed with no restart":   renewal,
		"the gateway refuses another Model's certificate":     wrongCertificate,
		"the gateway reloads its own certificate":             gatewayCertificate,
		"the Ingress leads to the gateway":                    ingress,
		"two gateways share a quota through Valkey":           sharedQuota,
		"the node cache saves a download until WipeOut comes": cachedOnNode,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.Cluster(t))
		})
	}
	old.Chat(t, "old")
}

// handshake returns the certificate that a server shows, once it has passed verification.
func handshake(address string, config *tls.Config) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: testkit.Patience}, "tcp", address, config)
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], conn.Close()
}

// serveWeights returns the address of a tiny model, and counts the requests for its bytes.
func serveWeights(t *testing.T, r *rig.Rig) (string, *atomic.Int32) {
	var downloads atomic.Int32
	weights := testkit.TinyGGUFBytes()
	listener, err := net.Listen("tcp", net.JoinHostPort(r.HostIP(t), "0"))
	rig.Check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet && request.Header.Get("Range") != "bytes=0-0" {
			downloads.Add(1)
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(weights))
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL + "/tiny.gguf", &downloads
}

// The simulator reloads its certificate as vLLM does, and the launcher serves llama.cpp's.
func renewal(t *testing.T, r *rig.Rig) {
	source, _ := serveWeights(t, r)
	r.Apply(t, rig.Manifest("sim", "{engine: {type: sim}}")+rig.Manifest("llama", "{source: '"+source+"'}"), "--wait")
	_, authority, err := trust.Read(t.Context(), r.Client)
	rig.Check(t, err)
	config, err := trust.EngineTLS(authority)
	rig.Check(t, err)
	endpoints, first := map[string]v1alpha1.Endpoint{}, map[string]*x509.Certificate{}
	shownBy := func(model string) *x509.Certificate {
		certificate, err := handshake(endpoints[model].Address, config(r.Namespace, model))
		rig.Check(t, err)
		return certificate
	}
	for _, model := range []string{"sim", "llama"} {
		endpoints[model] = *r.Replicas(t, model)[0].Status.Endpoint
		first[model] = shownBy(model)
	}
	for model, before := range endpoints {
		testkit.Eventually(t, func() error {
			if r.Chat(t, model); shownBy(model).Equal(first[model]) {
				return fmt.Errorf("%s still shows its first certificate", model)
			}
			return nil
		})
		r.Chat(t, model)
		if now := *r.Replicas(t, model)[0].Status.Endpoint; now != before || !now.TLS {
			t.Errorf("%s's engine went from %+v to %+v", model, before, now)
		}
	}
}

func wrongCertificate(t *testing.T, r *rig.Rig) {
	r.Serve(t, "right", "{engine: {type: sim}}")
	r.Serve(t, "wrong", `{engine: {type: sim}, routing: {timeout: 5s}, podTemplate: {spec: {
		volumes: [{name: other, secret: {secretName: right-recua}}],
		containers: [{name: main, volumeMounts: [{name: other, mountPath: /var/lib/recua/tls}]}]}}}`)
	r.Chat(t, "right")
	testkit.Eventually(t, func() error {
		reply := r.Post(t, "/v1/chat/completions", rig.ChatBody("wrong", 1, false))
		if reply.Status == http.StatusOK {
			t.Fatal("the gateway sent a prompt to an engine with another Model's certificate")
		}
		if !strings.Contains(reply.Body+r.GatewayLogs(t), "not "+trust.EngineName(r.Namespace, "wrong")) {
			return fmt.Errorf("no handshake has failed for the name: %d %s", reply.Status, reply.Body)
		}
		return nil
	})
}

// giveGatewayACertificate returns the settings of a client that trusts only the new one.
func giveGatewayACertificate(t *testing.T, r *rig.Rig) *tls.Config {
	root, err := trust.NewAuthorityPair(time.Now())
	rig.Check(t, err)
	authority, err := trust.LoadAuthority(root)
	rig.Check(t, err)
	pair, err := authority.Issue("ai.example.com", time.Now(), time.Hour)
	rig.Check(t, err)
	r.Put(t, "v1", "Secret", "public", fmt.Sprintf("metadata: {namespace: recua-system}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}", pair.Certificate, pair.Key))
	config := &tls.Config{ServerName: "ai.example.com", RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(root.Certificate)
	return config
}

func gatewayCertificate(t *testing.T, r *rig.Rig) {
	config := giveGatewayACertificate(t, r)
	for _, pod := range r.GatewayPods(t) {
		testkit.Eventually(t, func() error {
			_, err := handshake(pod.Status.PodIP+":8443", config)
			return err
		})
	}
	var service corev1.Service
	rig.Check(t, r.Client.Get(t.Context(), client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: "recua-gateway"}, &service))
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}).Get("https://" + service.Spec.ClusterIP + "/readyz")
	rig.Check(t, err)
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Errorf("got %s over %s", response.Status, response.Proto)
	}
}

func ingress(t *testing.T, r *rig.Rig) {
	testkit.Tool(t, "kubectl", "kubectl")
	rig.Check(t, rig.Kubernetes(t).StartTraefik(t.Context()))
	r.Serve(t, "m", "{engine: {type: sim}}")
	r.At("http://"+cluster.NodeIP+":"+cluster.TraefikPort).AwaitStatus(t, "/v1", "m", http.StatusOK)
}

func sharedQuota(t *testing.T, r *rig.Rig) {
	r.Put(t, "recua.dev/v1alpha1", "AccessPolicy", "few", "spec: {models: [m], subjects: {users: [ann]}, limits: [{requests: 2, window: 24h}]}")
	ann := r.WithKey(strings.TrimSpace(r.Recua(t, "keys", "create", "ann", "--user", "ann")))
	r.Serve(t, "m", "{engine: {type: sim}}")
	pods := r.GatewayPods(t)
	first, second := ann.At("http://"+pods[0].Status.PodIP+":8080"), ann.At("http://"+pods[1].Status.PodIP+":8080")
	first.AwaitStatus(t, "/v1", "m", http.StatusOK)
	first.Chat(t, "m")
	// Alone, the second would serve two of its own.
	served := 0
	testkit.Eventually(t, func() error {
		reply := second.Post(t, "/v1/chat/completions", rig.ChatBody("m", 1, false))
		if reply.Status == http.StatusOK {
			served++
		}
		if reply.Status != http.StatusTooManyRequests {
			return fmt.Errorf("status %d", reply.Status)
		}
		return nil
	})
	if served >= 2 {
		t.Errorf("the second gateway served %d requests of a quota that the first had used up", served)
	}
}

func cachedOnNode(t *testing.T, r *rig.Rig) {
	source, downloads := serveWeights(t, r)
	cached := func() (found bool) {
		_ = filepath.WalkDir(filepath.Join(nodeCache(t), r.Namespace), func(path string, _ fs.DirEntry, _ error) error {
			found = found || strings.HasSuffix(path, ".gguf")
			return nil
		})
		return found
	}
	spec := "{source: '" + source + "', terminationPolicy: WipeOut}"
	r.Serve(t, "first", spec)
	once := downloads.Load()
	r.Serve(t, "second", spec)
	r.Chat(t, "second")
	if got := downloads.Load(); once == 0 || got != once {
		t.Errorf("%d downloads for the first replica, and %d with the second", once, got)
	}
	if r.Recua(t, "delete", "first", "--yes"); !cached() {
		t.Error("weights that another Model uses were wiped")
	}
	if r.Recua(t, "delete", "second", "--yes"); cached() {
		t.Error("the weights remain on the node")
	}
}

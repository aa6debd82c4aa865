package launcher

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"recua.dev/recua/internal/engine"
)

const (
	maxAnswer      = 8 << 20
	maxErrorLength = 300
	// adapterTimeout bounds one load or unload, which may wait for running requests.
	adapterTimeout = 5 * time.Minute
)

// caller makes requests, each on a connection of its own: a drain counts connections.
type caller struct {
	base, key string
	http      *http.Client
}

func newCaller(base, key string) caller {
	return caller{base: base, key: key, http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		// The only TLS peer is this launcher's own child, on loopback, for which its certificate is not made.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}}
}

// call returns the body of a 200. With a body to send, it is a POST.
func (c caller) call(ctx context.Context, timeout time.Duration, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.key)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(cmp.Or(errorText(answer), fmt.Sprintf("%s answered %s", path, response.Status)))
	}
	return answer, err
}

// errorText returns the message in any engine's form of error, as one short line.
func errorText(answer []byte) string {
	text := string(answer)
	for _, path := range []string{"error.message", "message", "error_message", "detail", "error"} {
		if field := gjson.Get(text, path); field.Type == gjson.String {
			text = field.Str
			break
		}
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "")
}

// engineClient asks the engine about itself.
type engineClient struct {
	caller
	can        engine.Capabilities
	healthPath string
}

func newEngineClient(s engine.Start) *engineClient {
	scheme, host := "http://", s.Host
	if s.TLSDir != "" {
		scheme = "https://"
	}
	if ip := net.ParseIP(host); ip.IsUnspecified() && ip.To4() == nil {
		host = "::1"
	} else if ip.IsUnspecified() {
		host = loopback
	}
	return &engineClient{
		caller: newCaller(scheme+hostPort(host, s.Ports.Engine), s.Key),
		can:    engine.Of(s.Spec.Engine.Type), healthPath: engine.HealthPath(s.Spec.Engine),
	}
}

func (c *engineClient) health(ctx context.Context, timeout time.Duration) error {
	_, err := c.call(ctx, timeout, c.healthPath, nil)
	return err
}

// load returns a Load that is not Known when the engine gives none.
func (c *engineClient) load(ctx context.Context, timeout time.Duration) engine.Load {
	text, err := c.call(ctx, timeout, "/metrics", nil)
	if err != nil {
		return engine.Load{}
	}
	return engine.ParseLoad(text)
}

// slots returns how many requests llama-server runs at once and how many tokens they hold, or zeros.
func (c *engineClient) slots(ctx context.Context, timeout time.Duration) (count int32, tokens int64) {
	props, _ := c.call(ctx, timeout, "/props", nil)
	slots := gjson.GetBytes(props, "total_slots").Int()
	return int32(slots), slots * gjson.GetBytes(props, "default_generation_settings.n_ctx").Int()
}

// adapters returns the path of each adapter that the engine holds, by name.
func (c *engineClient) adapters(ctx context.Context) (map[string]string, error) {
	answer, err := c.call(ctx, adapterTimeout, "/v1/models", nil)
	if err != nil {
		return nil, err
	}
	var list struct {
		Data []struct{ ID, Root, Parent string }
	}
	if err := json.Unmarshal(answer, &list); err != nil {
		return nil, err
	}
	held := map[string]string{}
	for _, model := range list.Data {
		if model.Parent != "" {
			held[model.ID] = model.Root
		}
	}
	return held, nil
}

func (c *engineClient) loadAdapter(ctx context.Context, name, path string) error {
	return c.changeAdapter(ctx, c.can.LoadAdapter, name, path)
}

func (c *engineClient) unloadAdapter(ctx context.Context, name string) error {
	return c.changeAdapter(ctx, c.can.UnloadAdapter, name, "")
}

func (c *engineClient) changeAdapter(ctx context.Context, route, name, path string) error {
	body, err := json.Marshal(struct {
		Name string `json:"lora_name"`
		Path string `json:"lora_path,omitempty"`
	}{name, path})
	if err == nil {
		_, err = c.call(ctx, adapterTimeout, route, body)
	}
	return err
}

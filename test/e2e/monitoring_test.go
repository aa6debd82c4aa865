package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	command := exec.Command(testkit.Tool(t, "prometheus", "promtool"), args...)
	command.Stdin = strings.NewReader(stdin)
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func TestEveryAlertFiresForASickModelAndNoneForAHealthyOne(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", filepath.Join(rig.Repo(), "examples", "monitoring", "alerts.yaml"))
	promtool(t, "", "test", "rules", filepath.Join(rig.Repo(), "test", "e2e", "testdata", "alerts_test.yaml"))
}

func TestARealPrometheusAnswersEveryQueryOfTheGrafanaDashboard(t *testing.T) {
	t.Parallel()
	program, dir, r := testkit.Tool(t, "prometheus", "prometheus"), t.TempDir(), rig.Host(t)
	metrics, err := url.Parse(r.Up.MetricsURL)
	rig.Check(t, err)
	config := "scrape_configs: [{job_name: recua, scrape_interval: 200ms, static_configs: [{targets: ['" + metrics.Host + "']}]}]"
	rig.Check(t, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
	prometheus := startOnFreePort(t, "/-/ready", func(port string) []string {
		return []string{program, "--config.file", filepath.Join(dir, "config"), "--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:" + port}
	})
	r.Serve(t, "m", "{engine: {type: sim}, prefill: {replicas: 1}, routing: {splitThreshold: 0}}")
	r.Recua(t, "scale", "m", "--replicas", "2")

	dashboard, err := os.ReadFile(filepath.Join(rig.Repo(), "examples", "monitoring", "grafana.json"))
	rig.Check(t, err)
	queries := gjson.GetBytes(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	if len(queries) < 20 {
		t.Fatalf("found only %d queries", len(queries))
	}
	variables := strings.NewReplacer("$namespace", "default", "$model", "m", "$__rate_interval", "1m")
	for _, query := range queries {
		testkit.Eventually(t, func() error {
			answer, err := fetchText(prometheus + "/api/v1/query?query=" + url.QueryEscape(variables.Replace(query.String())))
			if value := gjson.Get(answer, "data.result.0.value.1").String(); err != nil || value != "" && value != "NaN" {
				return err
			}
			r.Post(t, "/default/m/v1/chat/completions", rig.ChatBody("unknown", 4, true))
			r.Post(t, "/v1/chat/completions", rig.ChatBody("m", 4, true))
			return fmt.Errorf("%s has no data: %s", query, answer)
		})
	}

	exposed, err := fetchText("http://" + metrics.Host + "/metrics")
	rig.Check(t, err)
	var own strings.Builder
	for line := range strings.Lines(exposed) {
		if strings.Contains(line, "recua_") && !strings.Contains(line, "controller=") {
			own.WriteString(line)
		}
	}
	promtool(t, own.String(), "check", "metrics")
}

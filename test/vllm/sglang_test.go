//go:build vllm

package vllm

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// The key looks like a number, as one in hexadecimal now and then does.
const sglangKey = "0123e456"

// combinations returns every mix of a topology, a role and a feature.
func combinations() (all []string) {
	for _, topology := range []string{
		`parallelism: {}`, `nodes: 2`, `nodes: 2, parallelism: {pipeline: 2}`, `parallelism: {tensor: 2, data: 2}`,
		`parallelism: {tensor: 2, expert: true}`, `parallelism: {data: 2, expert: true}`, `parallelism: {pipeline: 2, data: 2}`,
		`nodes: 2, parallelism: {tensor: 2, data: 2}`, `nodes: 2, parallelism: {pipeline: 2, data: 2}`,
		`nodes: 4, parallelism: {tensor: 2, pipeline: 2, expert: true}`,
	} {
		for _, role := range []string{"serve", "prefill", "decode"} {
			for _, feature := range []string{"", ", lora: true", ", kvEvents: true"} {
				all = append(all, topology+", role: "+role+feature)
			}
		}
	}
	return all
}

// sglangArguments returns nil for what Recua refuses.
func sglangArguments(t *testing.T, fields string, rank int) []string {
	spec, dir := v1alpha1.ReplicaSpec{Source: "hf://org/repo", ServedName: "qwen:7b"}, t.TempDir()
	rig.Check(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &spec))
	spec.Engine.Type = v1alpha1.EngineSGLang
	if engine.Validate(spec) != nil {
		return nil
	}
	model := "model"
	if engine.ShapeOf(spec.Workload).Expert {
		model = "experts"
	}
	command := engine.CommandFor(engine.Start{
		Spec: spec, Rank: rank, Host: "127.0.0.1", Address: "127.0.0.1", Leader: "127.0.0.1", Ports: engine.PodPorts(spec), LeaderPorts: engine.PodPorts(spec),
		Weights: filepath.Join(testkit.ToolsDir(), "vllm", "tiny", model), WorkDir: dir, TLSDir: dir, Key: sglangKey,
	})
	command.Files["tls.crt"], command.Files["tls.key"] = "", ""
	for name, content := range command.Files {
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return command.Args[1:]
}

func TestSGLangAcceptsOurArguments(t *testing.T) {
	const misspelt = `engine: {args: [--no-such-flag]}`
	lines := map[string][]string{"worker": sglangArguments(t, `nodes: 2`, 1)}
	for _, fields := range append(combinations(), misspelt) {
		if line := sglangArguments(t, fields, 0); line != nil {
			lines[fields] = line
		}
	}
	t.Logf("checking %d command lines", len(lines))
	input, err := json.Marshal(lines)
	rig.Check(t, err)
	result := filepath.Join(t.TempDir(), "result.json")
	cmd := exec.CommandContext(t.Context(), testkit.Tool(t, "vllm", "python"), "sglang_arguments.py", sglangKey, result)
	cmd.Stdin, cmd.Env = bytes.NewReader(input), append(os.Environ(), "HF_HUB_OFFLINE=1", "PYTHONPATH="+filepath.Join(testkit.ToolsDir(), "vllm", "sglang"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	text, err := os.ReadFile(result)
	rig.Check(t, err)
	var objections map[string]string
	rig.Check(t, json.Unmarshal(text, &objections))
	for name, line := range lines {
		if objection, checked := objections[name]; !checked || (objection != "") != (name == misspelt) {
			t.Errorf("%s: %s\n%s", name, objection, strings.Join(line, " "))
		}
	}
}

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/test/rig"
)

// The files in testdata/format-1 are what users of that format have on their disks. They must never be made again.
//
// Both hold a Preset; the Model "kept" with two revisions and an Operation; the keys "ci" and "spent", whose texts are
// beside them; a policy of one request in a hundred years that "spent" has used up; usage; and a secret.
func TestStoredFormatOneOpensWhole(t *testing.T) {
	dir := filepath.Join("testdata", "format-1")
	text := func(path string) string {
		data, err := os.ReadFile(path)
		rig.Check(t, err)
		return strings.TrimSpace(string(data))
	}
	for name, fill := range map[string]func(*testing.T, *rig.Rig){
		"home": func(t *testing.T, r *rig.Rig) {
			rig.Check(t, os.MkdirAll(string(r.Up.Home), 0o700))
			rig.Check(t, exec.Command("tar", "-C", string(r.Up.Home), "-xzf", filepath.Join(dir, "home.tar.gz")).Run())
		},
		"backup": func(t *testing.T, r *rig.Rig) { r.Recua(t, "restore", filepath.Join(dir, "backup.tar.gz")) },
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.NewHost(t, nil, "--auth", "required")
			fill(t, r)
			r.Up.Start(t)
			key := text(filepath.Join(dir, "ci.txt"))
			if said := awaitStatusAs(t, r, key, "kept", http.StatusOK).Text(); !strings.Contains(said, "second") {
				t.Errorf("the Model says %q", said)
			}
			awaitStatusAs(t, r, text(filepath.Join(dir, "spent.txt")), "kept", http.StatusTooManyRequests)
			if secret := text(filepath.Join(r.Up.Home.Secrets(), "default", "hub", "HF_TOKEN")); secret != "not-a-real-token" {
				t.Errorf("the secret is %q", secret)
			}
			if used := r.Recua(t, "usage", "--from", "2026-01-01", "--user", "spent", "-o", "csv"); !strings.Contains(used, "default,spent,kept,1,") {
				t.Errorf("usage:\n%s", used)
			}
			var revisions v1alpha1.RevisionList
			rig.Check(t, r.Client.List(t.Context(), &revisions))
			if len(revisions.Items) != 2 {
				t.Errorf("this build hashes the same spec otherwise, and would roll every Model: %+v", revisions.Items)
			}
			r.Recua(t, "rollback", "kept")
			if said := awaitStatusAs(t, r, key, "kept", http.StatusOK).Text(); !strings.Contains(said, "first") {
				t.Errorf("after a rollback the Model says %q", said)
			}
		})
	}
}

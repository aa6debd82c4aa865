// Package layout checks the shape of the repository against docs/architecture.md.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	root     = "../.."
	internal = "recua.dev/recua/internal/"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// layers reads the table of packages, whose rows start with the number of the layer.
func layers(t *testing.T) map[string]int {
	layers := map[string]int{}
	rows := regexp.MustCompile(`(?m)^\| (\d) \| ([^|]+) \|`).FindAllStringSubmatch(read(t, root+"/docs/architecture.md"), -1)
	for _, row := range rows {
		for name := range strings.SplitSeq(row[2], ", ") {
			layers[strings.Trim(name, "`")], _ = strconv.Atoi(row[1])
		}
	}
	return layers
}

// imports returns what the product's files below dir import, by their folder.
func imports(t *testing.T, dir string) map[string][]string {
	found := map[string][]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, path), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		folder := filepath.Dir(path)
		found[folder] = append(found[folder], "")
		for _, spec := range file.Imports {
			found[folder] = append(found[folder], strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("no Go files in %s: %v", dir, err)
	}
	return found
}

func top(pkg string) string {
	name, _, _ := strings.Cut(pkg, "/")
	return name
}

func forTests(pkg string) bool { return top(pkg) == "testkit" || strings.HasSuffix(pkg, "test") }

func TestPackagesImportOnlyLowerLayers(t *testing.T) {
	layers := layers(t)
	for pkg, imported := range imports(t, root+"/internal") {
		if forTests(pkg) {
			continue
		}
		layer, listed := layers[top(pkg)]
		if !listed {
			t.Errorf("docs/architecture.md does not list %s", pkg)
			continue
		}
		for _, path := range imported {
			other, ours := strings.CutPrefix(path, internal)
			if ours && (forTests(other) || top(other) != top(pkg) && layers[top(other)] >= layer) {
				t.Errorf("%s, in layer %d, imports %s", pkg, layer, other)
			}
		}
	}
	for name := range layers {
		if _, err := os.Stat(root + "/internal/" + name); err != nil {
			t.Errorf("docs/architecture.md lists %s: %v", name, err)
		}
	}
}

func TestDecisionsImportNoIO(t *testing.T) {
	all := imports(t, root+"/internal")
	io := regexp.MustCompile(`^(os|os/exec|net/http|k8s.io/client-go/.*|sigs.k8s.io/controller-runtime.*)$`)
	for _, pkg := range []string{"plan", "routing", "engine", "sim/batch"} {
		if len(all[pkg]) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, path := range all[pkg] {
			if io.MatchString(path) {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
	}
}

func TestThePublicAPIImportsNothingOfOurs(t *testing.T) {
	for pkg, imported := range imports(t, root+"/api") {
		for _, path := range imported {
			if strings.HasPrefix(path, "recua.dev/") {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	deeper, _ := filepath.Glob(root + "/docs/*/*.md")
	link := regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
	for _, page := range append(append(deeper, pages...), root+"/README.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			}
		}
	}
	for _, page := range pages {
		if !strings.Contains(read(t, root+"/README.md"), "(docs/"+filepath.Base(page)) {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

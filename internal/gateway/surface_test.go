package gateway

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// codeInSource matches where a failure or a Denial is given its code.
var codeInSource = regexp.MustCompile(`(?:fail\([\w.]+, |invalid\(|refuse\(|unauthorised\(|Code: |code[A-Z]\w+ += )"([a-z_]+)"`)

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func TestTheDocsNameEveryRouteOperationAndErrorCodeAndNoOtherCode(t *testing.T) {
	api, metrics := readFile(t, "../../docs/http-api.md"), readFile(t, "../../docs/observability.md")
	for _, route := range append([]*route{getResponse, deleteResponse, cancelResponse, listInputItems, unknownRoute}, routes...) {
		if path := strings.Replace(route.path, idPart, "ID", 1); !strings.Contains(api, path+"`") {
			t.Errorf("the route %s is not in the docs", path)
		}
		if !strings.Contains(metrics, "`"+route.operation+"`") {
			t.Errorf("the operation %s is not in the docs", route.operation)
		}
	}

	documented := map[string]bool{}
	_, errors, _ := strings.Cut(api, "## Errors")
	errors, _, _ = strings.Cut(errors, "\n## ")
	for _, row := range regexp.MustCompile(`(?m)^\|[^|]+\| (`+"`"+`[^|]+) \|`).FindAllStringSubmatch(errors, -1) {
		for code := range strings.SplitSeq(row[1], ", ") {
			documented[strings.Trim(code, "`")] = true
		}
	}
	used := map[string]bool{}
	for _, pattern := range []string{"*.go", "../access/*.go"} {
		files, err := filepath.Glob(pattern)
		check(t, err)
		for _, file := range files {
			for _, match := range codeInSource.FindAllStringSubmatch(readFile(t, file), -1) {
				if used[match[1]] = true; !documented[match[1]] {
					t.Errorf("the code %s of %s is not in the docs", match[1], file)
				}
			}
		}
	}
	for code := range documented {
		if !used[code] {
			t.Errorf("the code %s is only in the docs", code)
		}
	}
}

package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	// written matches a command at the start of a line or of a piece of code, up to where its own words end.
	written     = regexp.MustCompile("(?m)(?:^[#$ ]*|`|\\$\\(|&& |\\| )recua ([a-z][^`|&#>()\\n]*)")
	exampleFile = regexp.MustCompile(`examples/[\w/.-]+\.yaml`)
)

func TestTheDocsAndTheHelpNameOnlyCommandsFlagsAndExamplesThatExist(t *testing.T) {
	const repo = "../../"
	pages := map[string]string{"the help": Reference()}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "examples/*.yaml"} {
		files, _ := filepath.Glob(repo + pattern)
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			pages[file] = string(text)
		}
	}
	root, commands := newRoot(&app{}), 0
	for page, text := range pages {
		for _, match := range written.FindAllStringSubmatch(text, -1) {
			own, _, _ := strings.Cut(match[1], " -- ")
			words := strings.Fields(own)
			if internalCommand(words[0]) != nil {
				continue
			}
			cmd, _, _ := root.Find(words)
			if commands++; cmd == root {
				t.Errorf("%s: recua %s: there is no such command", page, own)
			}
			for _, word := range words {
				name, isFlag := strings.CutPrefix(strings.Trim(word, "[],."), "--")
				if name, _, _ = strings.Cut(name, "="); isFlag && name != "" && name != "help" && cmd.Flag(name) == nil {
					t.Errorf("%s: recua %s: there is no flag --%s", page, own, name)
				}
			}
		}
		for _, file := range exampleFile.FindAllString(text, -1) {
			if _, err := os.Stat(repo + file); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if commands < 200 {
		t.Errorf("only %d commands were found", commands)
	}
}

package source

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var addresses = map[string]struct {
	want Source
	name string
}{
	"hf://Qwen/Qwen2.5-7B-Instruct":                         {Source{Scheme: HF, Repo: "Qwen/Qwen2.5-7B-Instruct"}, "qwen2-5-7b-instruct"},
	" hf://org/repo/ \n":                                    {Source{Scheme: HF, Repo: "org/repo"}, "repo"},
	"hf://gpt2":                                             {Source{Scheme: HF, Repo: "gpt2"}, "gpt2"},
	"hf://org/repo@v1/sub/a b.gguf":                         {Source{Scheme: HF, Repo: "org/repo", Revision: "v1", Path: "sub/a b.gguf"}, "repo"},
	"hf://org/repo@refs/pr/7/a.gguf":                        {Source{Scheme: HF, Repo: "org/repo", Revision: "refs/pr/7", Path: "a.gguf"}, "repo"},
	"hf://org/Repo-GGUF:Q8_0":                               {Source{Scheme: HF, Repo: "org/Repo-GGUF", Quant: "Q8_0"}, "repo"},
	"https://huggingface.co/org/repo":                       {Source{Scheme: HF, Repo: "org/repo"}, "repo"},
	"https://hf.co/org/repo/blob/main/a.gguf?download=true": {Source{Scheme: HF, Repo: "org/repo", Path: "a.gguf"}, "repo"},
	"https://example.com/m.gguf#sha256=" + sum:              {Source{Scheme: HTTP, Repo: "https://example.com/m.gguf", SHA256: sum}, "m"},
	"s3://bucket/a//b/":                                     {Source{Scheme: S3, Repo: "bucket", Path: "a/b"}, "b"},
	"pvc://claim":                                           {Source{Scheme: PVC, Repo: "claim"}, "claim"},
	"oci://registry.example.com:5000/a/granite:1.5":         {Source{Scheme: OCI, Repo: "registry.example.com:5000/a/granite:1.5"}, "granite"},
	"oci://registry.example.com/granite@sha256:" + sum:      {Source{Scheme: OCI, Repo: "registry.example.com/granite@sha256:" + sum}, "granite"},
	"file:///models/My Model/../Tiny_1-00001-of-00002.gguf": {Source{Scheme: File, Path: "/models/Tiny_1-00001-of-00002.gguf"}, "tiny-1"},
}

var sum = strings.Repeat("ab", 32)

func TestAddressesParse(t *testing.T) {
	for text, c := range addresses {
		if got, err := Parse(text); err != nil || got != c.want || got.Name() != c.name {
			t.Errorf("%q: got %+v named %q, %v; want %+v named %q", text, got, got.Name(), err, c.want, c.name)
		}
	}
}

func TestBadAddressesNameTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"Qwen/Qwen3":             "write hf://Qwen/Qwen3",
		"/models/a.gguf":         "write file:///models/a.gguf",
		"gs://bucket/a":          `unknown scheme "gs"; use hf://`,
		"hf://":                  "hf://ORG/REPO",
		"hf://org/repo/../../x":  `must not hold ".."`,
		"hf://org/repo@..":       "not a branch",
		"pvc://../etc":           "pvc://CLAIM/PATH",
		"pvc://claim/../other":   `must not hold ".."`,
		"file://models/a":        "must be absolute",
		"oci://host/Upper":       "lower case",
		"https://host/a#md5=abc": "sha256=",
		"s3://bucket/a\x00b":     "control character",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSecretsInAURLAreNeverPrinted(t *testing.T) {
	s, err := Parse("https://me:secret@example.com/a.gguf?signature=secret")
	if err != nil || s.String() != "https://example.com/a.gguf" {
		t.Errorf("got %v, %v", s, err)
	}
	if _, err := Parse("https://me:secret@example.com/a?signature=secret#bad"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	label := regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if err != nil {
			return
		}
		if !label.MatchString(s.Name()) {
			t.Errorf("name %q is no label", s.Name())
		}
		if s.Scheme != File && s.Path != "" && !filepath.IsLocal(s.Path) {
			t.Errorf("path %q leads outside", s.Path)
		}
	})
}

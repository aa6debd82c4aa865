// Package source parses the address of a model's weights. It does no I/O and imports only the standard library.
package source

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Scheme is a kind of place that holds weights.
type Scheme string

// The schemes. HTTP stands for https:// too.
const (
	HF   Scheme = "hf"
	S3   Scheme = "s3"
	OCI  Scheme = "oci"
	HTTP Scheme = "http"
	PVC  Scheme = "pvc"
	File Scheme = "file"
)

// Source is a parsed address.
type Source struct {
	Scheme Scheme
	// Repo is the repository, bucket, image reference, claim or whole URL. A URL may hold credentials: print String.
	Repo string
	// Revision is a branch, tag or commit on the hub.
	Revision string
	// Quant names one quantisation of a GGUF repository, such as Q8_0.
	Quant string
	// Path is a file or folder within Repo, with no slash at either end. For File it is the absolute path.
	Path string
	// SHA256 is the checksum that a URL's #sha256= gives.
	SHA256 string
}

const schemes = "hf://, s3://, oci://, https://, pvc:// or file://"

var (
	hubAddress = regexp.MustCompile(`^(\w[\w.-]*(?:/\w[\w.-]*)?)(?::([\w.-]+))?(?:@(refs/(?:pr|convert|heads|tags)/[^/]+|[^/]+))?(?:/(.*))?$`)
	hubPage    = regexp.MustCompile(`^/([^/]+/[^/]+)(?:/(?:tree|blob|resolve)/([^/]+)(/.*)?)?/?$`)
	imageName  = regexp.MustCompile(`^[a-zA-Z0-9\[][\w.:\[\]-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?$`)
	bucketName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`)
	claimName  = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)
	checksum   = regexp.MustCompile(`^sha256=([0-9a-f]{64})$`)
)

// Parse reads an address. Its error names the form that was expected.
func Parse(text string) (Source, error) {
	text = strings.TrimSpace(text)
	s, err := parse(text)
	if err != nil {
		return Source{}, fmt.Errorf("source %q: %w", redact(text), err)
	}
	return s, nil
}

func parse(text string) (Source, error) {
	scheme, rest, found := strings.Cut(text, "://")
	switch {
	case strings.ContainsFunc(text, unicode.IsControl):
		return Source{}, errors.New("it holds a control character; remove it")
	case !found && path.IsAbs(text):
		return Source{}, fmt.Errorf("no scheme; for a path on this machine write file://%s", text)
	case !found && strings.Contains(text, "/") && hubAddress.MatchString(text):
		return Source{}, fmt.Errorf("no scheme; for a Hugging Face repository write hf://%s", text)
	case !found:
		return Source{}, errors.New("no scheme; start it with " + schemes)
	}
	switch scheme {
	case "hf":
		return parseHub(rest)
	case "http", "https":
		return parseURL(text)
	case "s3":
		return parseNamed(S3, bucketName, rest, "s3://BUCKET/PATH")
	case "pvc":
		return parseNamed(PVC, claimName, rest, "pvc://CLAIM/PATH")
	case "oci":
		if !imageName.MatchString(rest) {
			return Source{}, errors.New("write oci://REGISTRY/IMAGE[:TAG][@sha256:DIGEST], with the image in lower case")
		}
		return Source{Scheme: OCI, Repo: rest}, nil
	case "file":
		if !path.IsAbs(rest) {
			return Source{}, errors.New("the path must be absolute, as in file:///models/qwen")
		}
		return Source{Scheme: File, Path: path.Clean(rest)}, nil
	}
	return Source{}, fmt.Errorf("unknown scheme %q; use %s", scheme, schemes)
}

func parseHub(rest string) (Source, error) {
	m := hubAddress.FindStringSubmatch(rest)
	if m == nil {
		return Source{}, errors.New("write hf://ORG/REPO[@REVISION][/FILE]")
	}
	revision, err := url.PathUnescape(m[3])
	if err != nil || revision == "." || strings.Contains(revision, "..") {
		return Source{}, fmt.Errorf("%q is not a branch, tag or commit", m[3])
	}
	within, err := innerPath(m[4])
	return Source{Scheme: HF, Repo: m[1], Quant: m[2], Revision: revision, Path: within}, err
}

func parseNamed(scheme Scheme, name *regexp.Regexp, rest, form string) (Source, error) {
	repo, within, _ := strings.Cut(rest, "/")
	if !name.MatchString(repo) {
		return Source{}, fmt.Errorf("%q is not a valid name; write %s", repo, form)
	}
	within, err := innerPath(within)
	return Source{Scheme: scheme, Repo: repo, Path: within}, err
}

func innerPath(p string) (string, error) {
	if slices.Contains(strings.Split(p, "/"), "..") {
		return "", errors.New(`the path must not hold ".."`)
	}
	return strings.Trim(path.Clean("/"+p), "/"), nil
}

// parseURL takes the address of a page on the hub as the repository that it shows.
func parseURL(text string) (Source, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return Source{}, errors.New("write https://HOST/FILE")
	}
	if m := hubPage.FindStringSubmatch(u.EscapedPath()); m != nil && (u.Host == "huggingface.co" || u.Host == "hf.co") && u.Fragment == "" {
		within, _ := url.PathUnescape(m[3])
		if m[2] != "" && m[2] != "main" {
			m[1] += "@" + m[2]
		}
		return parseHub(m[1] + within)
	}
	s := Source{Scheme: HTTP}
	if u.Fragment != "" {
		m := checksum.FindStringSubmatch(strings.ToLower(u.Fragment))
		if m == nil {
			return Source{}, errors.New("after # write sha256= and 64 hexadecimal digits, or leave it out")
		}
		s.SHA256 = m[1]
	}
	s.Repo, _, _ = strings.Cut(text, "#")
	return s, nil
}

// String is the address in canonical form, without a URL's password and query, which may be secret.
func (s Source) String() string {
	switch s.Scheme {
	case HTTP:
		return redact(s.Repo)
	case File:
		return "file://" + s.Path
	}
	return string(s.Scheme) + "://" + s.Repo + prefixed(":", s.Quant) + prefixed("@", url.PathEscape(s.Revision)) + prefixed("/", s.Path)
}

func prefixed(prefix, value string) string {
	if value == "" {
		return ""
	}
	return prefix + value
}

var userInfo = regexp.MustCompile(`^(https?://)[^/]*@`)

func redact(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return userInfo.ReplaceAllString(address, "$1")
}

// Local reports whether the weights are read where they lie, with no download.
func (s Source) Local() bool { return s.Scheme == File || s.Scheme == PVC }

// Format guesses from the address alone. It returns GGUF, or "" when only the files can tell.
func (s Source) Format() Format {
	if s.Quant != "" || strings.Contains(strings.ToLower(path.Base(s.String())), "gguf") {
		return GGUF
	}
	if s.Scheme == HF && strings.Contains(strings.ToLower(s.Repo), "gguf") {
		return GGUF
	}
	return ""
}

var (
	nameSuffix = regexp.MustCompile(`([:@].*|(-\d{5}-of-\d{5})?[.-]gguf|\.(safetensors|tar\.gz|tgz|tar|zip))$`)
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name suggests a name for a Model, valid as a DNS label.
func (s Source) Name() string {
	base := s.String()
	if s.Scheme == HF {
		base = s.Repo
	}
	base = nameSuffix.ReplaceAllString(strings.ToLower(path.Base(base)), "")
	label := strings.Trim(notInLabel.ReplaceAllString(base, "-"), "-")
	if label = strings.TrimRight(label[:min(len(label), 63)], "-"); label == "" {
		return "model"
	}
	return label
}

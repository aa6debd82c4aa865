package convert

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

var (
	hubRevision = regexp.MustCompile(`^(hf://[^/:@]+/[^/:@]+):`)
)

// sourceOf converts the address of weights. It adds to the engine what the downloader needs for it.
func (in input) sourceOf(at, uri string, engine *v1alpha1.Engine) string {
	switch scheme, rest, _ := strings.Cut(strings.TrimSpace(uri), "://"); scheme {
	case "":
		return ""
	case "oci+native":
		uri = "oci://" + rest
	case "gs":
		uri, engine.Env = "s3://"+rest, setEnv(engine.Env, corev1.EnvVar{Name: "AWS_ENDPOINT_URL", Value: "https://storage.googleapis.com"})
		in.warn(at, "read through Cloud Storage's S3 interface; put an HMAC key in sourceSecret as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case "oss":
		uri = "s3://" + rest
		in.warn(at, "read through the S3 interface of OSS; put AWS_ENDPOINT_URL, S3_USE_VIRTUAL_BUCKET=true and the keys in sourceSecret")
	case "modelscope":
		uri = "hf://" + rest
		in.warn(at, "Recua does not read ModelScope, so this names the same repository on Hugging Face; check that it exists there")
	}
	if _, err := source.Parse(uri); err != nil {
		in.fail(at, "%v", err)
	}
	return strings.TrimSpace(uri)
}

// kserveSource reads hf://ORG/REPO:REVISION, where Recua would see a quantisation.
func (in input) kserveSource(at, uri string, engine *v1alpha1.Engine) string {
	return in.sourceOf(at, hubRevision.ReplaceAllString(uri, "$1@"), engine)
}

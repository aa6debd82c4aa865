package weights

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"recua.dev/recua/internal/weights/source"
)

// listImage lists the layers of a model artifact or a modelcar image.
func listImage(ctx context.Context, src source.Source, pin string, env variables, base http.RoundTripper) (*listing, error) {
	var options []name.Option
	if env.on("OCI_INSECURE") {
		options = append(options, name.Insecure)
	}
	reference, err := name.ParseReference(src.Repo, options...)
	if err != nil {
		return nil, refuse(ReasonInvalid, "%v; write oci://REGISTRY/IMAGE:TAG", err)
	}
	repo := reference.Context()
	if pin != "" {
		reference = repo.Digest(pin)
	}
	auth, err := registryAuth(repo, env)
	if err != nil {
		return nil, err
	}
	authorized, err := transport.NewWithContext(ctx, repo.Registry, auth, base, []string{repo.Scope(transport.PullScope)})
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusNotFound {
		// A registry that serves models alone may lack the route that tells how to log in.
		authorized, err = transport.FromToken(repo.Registry, auth, base, &transport.Challenge{}, &transport.Token{})
	}
	if err != nil {
		return nil, explainRegistry(err)
	}
	digest, manifest, err := readManifest(reference, remote.WithContext(ctx), remote.WithTransport(authorized))
	if err != nil {
		return nil, explainRegistry(err)
	}
	w := web{transport: authorized, explain: func(r *http.Response) error { return registryRefusal(r.StatusCode) }}
	l := &listing{digest: digest, whole: true, files: layerFiles(manifest.Layers)}
	for i, f := range l.files {
		blob := url.URL{Scheme: repo.Scheme(), Host: repo.RegistryStr(), Path: "/v2/" + repo.RepositoryStr() + "/blobs/" + f.sum}
		l.files[i].open = w.opener(blob.String(), "")
	}
	if len(l.files) == 0 {
		return nil, refuse(ReasonNotFound, "the artifact has no layer with a file name or a model in it; push it with oras or modctl, or as an image with /models")
	}
	return l, nil
}

// readManifest takes the first real image of an index: weights are the same on every platform.
func readManifest(reference name.Reference, options ...remote.Option) (string, *v1.Manifest, error) {
	top, err := remote.Get(reference, options...)
	if err != nil {
		return "", nil, err
	}
	raw := top.Manifest
	if top.MediaType.IsIndex() {
		var index v1.IndexManifest
		if err := json.Unmarshal(raw, &index); err != nil {
			return "", nil, err
		}
		i := slices.IndexFunc(index.Manifests, func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.OS != "unknown" })
		if i < 0 {
			return "", nil, refuse(ReasonNotFound, "the index lists no image; push it again")
		}
		child, err := remote.Get(reference.Context().Digest(index.Manifests[i].Digest.String()), options...)
		if err != nil {
			return "", nil, err
		}
		raw = child.Manifest
	}
	var manifest v1.Manifest
	return top.Digest.String(), &manifest, json.Unmarshal(raw, &manifest)
}

// layerFiles knows the layers of images, and of ORAS, ModelPack, KitOps, Docker Model Runner and Ollama artifacts.
func layerFiles(layers []v1.Descriptor) []remoteFile {
	var files []remoteFile
	for i, layer := range layers {
		f := remoteFile{size: layer.Size, sum: layer.Digest.String()}
		kind := string(layer.MediaType)
		title := cmp.Or(layer.Annotations["org.cncf.model.filepath"], layer.Annotations["org.opencontainers.image.title"])
		image := strings.Contains(kind, ".image.layer.") || strings.Contains(kind, ".image.rootfs.")
		switch {
		case image && title == "":
			f.name, f.unpack = fmt.Sprint("layer-", i), untar("models")
		case layer.Annotations["io.deis.oras.content.unpack"] == "true" || !image && strings.Contains(kind, ".tar"):
			f.name, f.unpack = fmt.Sprint("layer-", i), untar("")
		case strings.HasSuffix(kind, ".image.projector") || strings.HasSuffix(kind, ".ai.mmproj"):
			f.name = "mmproj.gguf"
		case title != "":
			f.name, f.unpack = title, unpackerFor(title)
		case strings.HasSuffix(kind, ".image.model") || strings.HasSuffix(kind, ".ai.gguf.v3"):
			f.name = "model.gguf"
		default:
			continue
		}
		files = append(files, f)
	}
	numberParts(files, "model.gguf")
	return files
}

// numberParts names the nameless layers of a split GGUF as llama.cpp expects.
func numberParts(files []remoteFile, name string) {
	count := len(filter(files, func(f remoteFile) bool { return f.name == name }))
	for i, n := 0, 1; i < len(files) && count > 1; i++ {
		if files[i].name == name {
			files[i].name = fmt.Sprintf("model-%05d-of-%05d.gguf", n, count)
			n++
		}
	}
}

// registryAuth tries a user and password, a pull Secret, and what docker login saved.
func registryAuth(repo name.Repository, env variables) (authn.Authenticator, error) {
	if password := env.first("OCI_PASSWORD"); password != "" {
		return &authn.Basic{Username: env.first("OCI_USERNAME"), Password: password}, nil
	}
	if text := env.first(".dockerconfigjson", "DOCKER_AUTH_CONFIG"); text != "" {
		var config struct {
			Auths map[string]authn.AuthConfig `json:"auths"`
		}
		if json.Unmarshal([]byte(text), &config) != nil {
			return nil, refuse(ReasonInvalid, "the .dockerconfigjson is not valid; make the Secret with kubectl create secret docker-registry")
		}
		for _, server := range sortedKeys(config.Auths) {
			host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
			if registry, err := name.NewRegistry(host); err == nil && registry.RegistryStr() == repo.RegistryStr() {
				return authn.FromConfig(config.Auths[server]), nil
			}
		}
	}
	if auth, err := authn.DefaultKeychain.Resolve(repo); err == nil {
		return auth, nil
	}
	// A credential helper that is named but not installed must not stand in the way of a public image.
	return authn.Anonymous, nil
}

func explainRegistry(err error) error {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		if refusal := registryRefusal(answer.StatusCode); refusal != nil {
			return refusal
		}
	}
	return withoutURL(err)
}

func registryRefusal(code int) error {
	switch {
	case denied(code):
		return refuse(ReasonDenied, "the registry answered %d; check the name, and name a pull Secret as the Model's sourceSecret or run docker login", code)
	case code == http.StatusNotFound:
		return refuse(ReasonNotFound, "the registry has no such image or tag; check the name")
	}
	return nil
}

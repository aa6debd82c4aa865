package weights

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/minio/minio-go/v7"

	"recua.dev/recua/internal/testkit/storetest"
)

var folderModel = files{"config.json": []byte("{}"), "model.safetensors": noise(1, 3*testChunk)}

func serveFiles(t *testing.T, contents files) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, found := contents[r.URL.Path[1:]]; found {
			storetest.ServeFile(w, r, data)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestURLs(t *testing.T) {
	var packed, zipped bytes.Buffer
	gz, z := gzip.NewWriter(&packed), zip.NewWriter(&zipped)
	nested := files{}
	for name, data := range folderModel {
		nested["top/"+name] = data
		member, _ := z.Create(name)
		_, _ = member.Write(data)
	}
	_, _ = gz.Write(storetest.Tar(t, nested))
	_, _ = gz.Close(), z.Close()
	one, two := noise(1, 3*testChunk), noise(2, 100)
	base := serveFiles(t, files{
		"m.gguf": one, "blob": one, "s-00001-of-00002.gguf": one, "s-00002-of-00002.gguf": two, "m.tar.gz": packed.Bytes(), "m.zip": zipped.Bytes(),
		"page.gguf": []byte("<!DOCTYPE html>"), "escape.tar": storetest.Tar(t, files{"../x.gguf": one}), "cut.tar.gz": packed.Bytes()[:9000],
	})
	for address, want := range map[string]files{
		"/m.gguf": {"m.gguf": one}, "/blob": {"blob": one}, "/m.tar.gz": folderModel, "/m.zip": folderModel,
		"/s-00001-of-00002.gguf":                             {"s-00001-of-00002.gguf": one, "s-00002-of-00002.gguf": two},
		fmt.Sprintf("/m.gguf#sha256=%x", sha256.Sum256(one)): {"m.gguf": one},
	} {
		if w := expect(t, request(t, base+address, nil), want); w.Format == "" {
			t.Errorf("%s has no format", address)
		}
	}
	for address, want := range map[string][2]string{
		"/missing.gguf?signature=secret": {ReasonNotFound, "missing.gguf: the server has no file"},
		"/page.gguf":                     {ReasonFormat, "a web page"},
		"/escape.tar":                    {ReasonInvalid, "leads out"},
		"/cut.tar.gz":                    {ReasonFormat, "pack it again"},
		fmt.Sprintf("/m.gguf#sha256=%x", sha256.Sum256(two)): {ReasonCorrupt, "should have"},
	} {
		expectFailure(t, request(t, base+address, nil), want[0], want[1])
	}
}

func TestAURLWithAPrivateCAAPasswordAndNoLength(t *testing.T) {
	want := files{"m.gguf": noise(1, 3*testChunk)}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Disposition", `attachment; filename="../../m.gguf"`)
		_, _ = w.Write(want["m.gguf"])
	}))
	defer server.Close()
	r := request(t, server.URL+"/download", nil)
	expectFailure(t, r, ReasonDenied, "CA_BUNDLE")
	r = with(r, "CA_BUNDLE", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	expectFailure(t, r, ReasonDenied, "HTTP_AUTHORIZATION")
	r.Source = strings.Replace(r.Source, "//", "//me:secret@", 1)
	expect(t, r, want)
	if entries, _ := Cache(r.CacheDir).List(); strings.Contains(fmt.Sprint(entries), "secret") {
		t.Errorf("the cache shows the password: %v", entries)
	}
}

func TestAReplacedFileIsFetchedAnewUnlessPinned(t *testing.T) {
	var version atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
		storetest.ServeFile(w, r, noise(byte(version.Load()), 100))
	}))
	defer server.Close()
	r := request(t, server.URL+"/m.gguf", nil)
	first := expect(t, r, files{"m.gguf": noise(0, 100)})
	version.Store(1)
	expect(t, r, files{"m.gguf": noise(1, 100)})
	r.Digest = first.Digest
	expect(t, r, files{"m.gguf": noise(0, 100)})
	r.CacheDir = t.TempDir()
	expectFailure(t, r, ReasonChanged, "a path of their own")
}

func TestWeightsLargerThanTheDiskAreRefusedBeforeTheDownload(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Range", fmt.Sprint("bytes 0-0/", 1<<60))
		w.WriteHeader(http.StatusPartialContent)
	}))
	defer server.Close()
	expectFailure(t, request(t, server.URL+"/m.gguf", nil), ReasonDiskFull, "it needs 1.0 EiB")
}

func TestADiskThatFillsDuringTheDownloadIsNamed(t *testing.T) {
	if !exists("/dev/full") {
		t.Skip("this system has no /dev/full")
	}
	_, r := onHub(t, files{"m.gguf": noise(1, 5000)})
	r.Progress = func(int64, int64) {
		cache := Cache(r.CacheDir)
		_ = os.Symlink("/dev/full", filepath.Join(cache.partial(cache.keys("partial")[0]), "parts", "0"))
	}
	expectFailure(t, r, ReasonDiskFull, "is full; free space with recua cache prune")
}

func TestLocalWeightsAreUsedWhereTheyLie(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, files{
		"claim/qwen/config.json": {1}, "claim/qwen/model.safetensors": {1}, "ggufs/a-Q8_0.gguf": {1}, "ggufs/a-Q4_K_M.gguf": {1},
		"clone/model.safetensors": []byte("version https://git-lfs.github.com/spec/v1"), "ollama/sha256-abc": noise(1, 10),
	})
	for address, want := range map[string]string{
		"pvc://claim":                          "claim/qwen",
		"pvc://claim/qwen/model.safetensors":   "claim/qwen",
		"file://" + dir + "/ggufs":             "ggufs/a-Q4_K_M.gguf",
		"file://" + dir + "/ggufs/a-Q8_0.gguf": "ggufs/a-Q8_0.gguf",
		"file://" + dir + "/ollama/sha256-abc": "ollama/sha256-abc",
	} {
		if w, err := Fetch(t.Context(), Request{Source: address, ClaimsDir: dir}); err != nil || w.Path != filepath.Join(dir, want) || w.Format == "" {
			t.Errorf("%s: got %+v, %v; want %s", address, w, err, want)
		}
	}
	expectFailure(t, Request{Source: "file://" + dir + "/clone"}, ReasonFormat, "git lfs pull")
	expectFailure(t, Request{Source: "file://" + dir + "/none"}, ReasonNotFound, "check the path")
	expectFailure(t, Request{Source: "pvc://claim"}, ReasonInvalid, "only on Kubernetes")
}

func TestS3(t *testing.T) {
	t.Parallel()
	s3 := storetest.NewS3(t, loopback)
	folder := s3.Put(t, "qwen", folderModel)
	s3.Put(t, "qwen-large", files{"model.safetensors": {1}})

	t.Run("a folder is fetched and pinned", func(t *testing.T) {
		r := request(t, s3.Put(t, "moving", folderModel), s3.Env)
		r.Digest = expect(t, r, folderModel).Digest
		s3.Put(t, "moving", files{"README.md": {1}})
		r.CacheDir = t.TempDir()
		expect(t, r, folderModel)
		s3.Put(t, "moving", files{"config.json": []byte("[]")})
		expect(t, r, folderModel)
		r.CacheDir = t.TempDir()
		expectFailure(t, r, ReasonChanged, "put them back")
	})
	t.Run("one file that was uploaded in parts", func(t *testing.T) {
		want := files{"big.gguf": noise(1, 6<<20)}
		s3.Put(t, "ggufs", files{"other.gguf": {1}})
		expect(t, request(t, s3.Put(t, "ggufs", want)+"/big.gguf", s3.Env), want)
	})
	t.Run("with KServe's variables", func(t *testing.T) {
		r := with(request(t, folder, s3.Env), "AWS_ENDPOINT_URL", "")
		expect(t, with(with(r, "S3_ENDPOINT", strings.TrimPrefix(s3.Env["AWS_ENDPOINT_URL"], "http://")), "S3_USE_HTTPS", "0"), folderModel)
	})
	t.Run("with a workload identity", func(t *testing.T) {
		sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("WebIdentityToken") != "pod-token" || r.FormValue("RoleArn") != "reader" {
				t.Errorf("the token service got %v", r.Form)
			}
			_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, s3.Env["AWS_ACCESS_KEY_ID"], s3.Env["AWS_SECRET_ACCESS_KEY"])
		}))
		defer sts.Close()
		dir := t.TempDir()
		writeFiles(t, dir, files{"token": []byte("pod-token")})
		expect(t, request(t, folder, map[string]string{
			"AWS_ENDPOINT_URL": s3.Env["AWS_ENDPOINT_URL"], "AWS_ENDPOINT_URL_STS": sts.URL,
			"AWS_ROLE_ARN": "reader", "AWS_WEB_IDENTITY_TOKEN_FILE": filepath.Join(dir, "token"),
		}), folderModel)
	})
	t.Run("failures say what to do", func(t *testing.T) {
		expectFailure(t, with(request(t, folder, s3.Env), "AWS_SECRET_ACCESS_KEY", "wrong"), ReasonDenied, "sourceSecret")
		expectFailure(t, request(t, folder, map[string]string{"AWS_ENDPOINT_URL": s3.Env["AWS_ENDPOINT_URL"]}), ReasonDenied, "sourceSecret")
		expectFailure(t, request(t, "s3://models/qwe", s3.Env), ReasonNotFound, "check the path")
		expectFailure(t, request(t, "s3://nothing/qwen", s3.Env), ReasonNotFound, `no bucket "nothing"`)
	})
}

func TestTheMachinesRoleIsOnlyForAmazonAndCanBeTurnedOff(t *testing.T) {
	for setting, want := range map[string]bool{"": true, "AWS_EC2_METADATA_DISABLED=true": false, "AWS_ENDPOINT_URL=https://s3.example.com": false} {
		name, value, _ := strings.Cut(setting, "=")
		if got := usesMachineRole(func(n string) string { return map[string]string{name: value}[n] }); got != want {
			t.Errorf("with %q: got %v", setting, got)
		}
	}
}

func TestOnlyChecksumsOfWholeObjectsAreTrusted(t *testing.T) {
	etag := strings.Repeat("0a", 16)
	for _, c := range []struct {
		info minio.ObjectInfo
		want string
	}{
		{minio.ObjectInfo{ETag: etag}, "md5:" + etag},
		{minio.ObjectInfo{ETag: etag + "-2", ChecksumSHA256: "AAAA-2"}, ""},
		{minio.ObjectInfo{ETag: etag, Metadata: http.Header{"X-Amz-Server-Side-Encryption": {"aws:kms"}}}, ""},
		{minio.ObjectInfo{ETag: etag + "-2", ChecksumCRC64NVME: "rosUhgp5mIg="}, "crc64nvme:ae8b14860a799888"},
	} {
		if got := objectChecksum(c.info); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	h := newHash("crc64nvme:", 9)
	if h.Write([]byte("123456789")); fmt.Sprintf("%x", h.Sum(nil)) != "ae8b14860a799888" {
		t.Error("CRC-64/NVME does not give its standard check value")
	}
}

func TestRegistry(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	registry := storetest.NewRegistry(t, loopback)
	model := noise(1, 3*testChunk)
	for address, want := range map[string]files{
		registry.PushArtifact(t, "oras:1", folderModel):     folderModel,
		registry.PushModelcar(t, "modelcar:1", folderModel): folderModel,
		registry.Push(t, "modelpack:1", mutate.Addendum{Layer: static.NewLayer(storetest.Tar(t, folderModel), "application/vnd.cncf.model.weight.v1.tar")}): folderModel,
		registry.Push(t, "ollama:1",
			mutate.Addendum{Layer: static.NewLayer(model, "application/vnd.ollama.image.model")},
			mutate.Addendum{Layer: static.NewLayer([]byte("terms"), "application/vnd.ollama.image.license")},
		): {"model.gguf": model},
		registry.Push(t, "layered:1",
			storetest.Layer(t, files{"models/old.gguf": {1}, "models/sub/x": {1}, "models/blob": {1}}),
			storetest.Layer(t, files{"models/.wh.old.gguf": {}, "models/sub/.wh..wh..opq": {}, "./models/blob": model},
				&tar.Header{Typeflag: tar.TypeSymlink, Name: "models/m.gguf", Linkname: "/models/blob"},
				&tar.Header{Typeflag: tar.TypeSymlink, Name: "models/outside", Linkname: "../../manifest.json"}),
		): {"blob": model, "m.gguf": model},
	} {
		expect(t, request(t, address, registry.Env), want)
	}

	address := registry.PushArtifact(t, "moving:1", files{"m.gguf": model})
	pullSecret := fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, registry.URL, registry.Env["OCI_USERNAME"], registry.Env["OCI_PASSWORD"])
	r := request(t, address, map[string]string{".dockerconfigjson": pullSecret})
	first := expect(t, r, files{"m.gguf": model})
	registry.PushArtifact(t, "moving:1", files{"m.gguf": noise(2, 100)})
	expect(t, r, files{"m.gguf": noise(2, 100)})
	r.Digest, r.CacheDir = first.Digest, t.TempDir()
	expect(t, r, files{"m.gguf": model})

	expectFailure(t, request(t, address, nil), ReasonDenied, "pull Secret")
	expectFailure(t, request(t, address+"x", registry.Env), ReasonNotFound, "no such image")
	expectFailure(t, request(t, registry.PushModelcar(t, "empty:1", nil), registry.Env), ReasonNotFound, "/models")
	expectFailure(t, request(t, registry.PushArtifact(t, "escape:1", files{"../m.gguf": model}), registry.Env), ReasonInvalid, "leads out")
	registry.Close()
	r.Digest = ""
	expect(t, r, files{"m.gguf": model})
}

func TestTheRealHub(t *testing.T) {
	if os.Getenv("RECUA_TEST_HUB") == "" {
		t.Skip("set RECUA_TEST_HUB=1 to download 270 MB from Hugging Face")
	}
	w, err := Fetch(t.Context(), Request{Source: "hf://HuggingFaceTB/SmolLM2-135M-Instruct", CacheDir: t.TempDir(), Formats: tensors})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	if !exists(filepath.Join(w.Path, "tokenizer.json")) || exists(filepath.Join(w.Path, "README.md")) || !commitID.MatchString(w.Digest) {
		t.Errorf("got %+v", w)
	}
}

package storetest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"recua.dev/recua/internal/testkit"
)

const bucket = "models"

// S3 is a SeaweedFS server that demands keys.
type S3 struct {
	// Env is what a Model's sourceSecret must hold.
	Env    map[string]string
	client *minio.Client
}

// NewS3 starts a server that ends with the test.
func NewS3(t testing.TB, host string) *S3 {
	t.Helper()
	weed := testkit.Tool(t, "s3", "weed")
	var s *S3
	var exited <-chan struct{}
	testkit.Eventually(t, func() error {
		// The server exits when another process has taken one of its ports since they were picked.
		if s == nil || closed(exited) {
			s, exited = startS3(t, weed, host)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		if err := s.client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err != nil && minio.ToErrorResponse(err).Code != minio.BucketAlreadyOwnedByYou {
			return err
		}
		return s.put(ctx, "ready", []byte("ready"))
	})
	return s
}

func startS3(t testing.TB, weed, host string) (*S3, <-chan struct{}) {
	t.Helper()
	dir := t.TempDir()
	identities := fmt.Sprintf(`{"identities":[{"name":%q,"credentials":[{"accessKey":%[1]q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`, user, password)
	check(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=" + host, "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	ports := freePorts(t, 8)
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", service, ports[2*i+1]))
	}
	server := exec.Command(weed, args...)
	server.Dir = dir
	check(t, server.Start())
	exited := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-exited
	})

	address := net.JoinHostPort(host, fmt.Sprint(ports[0]))
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(user, password, ""), Region: "us-east-1", MaxRetries: 1})
	check(t, err)
	return &S3{client: client, Env: map[string]string{
		"AWS_ENDPOINT_URL": "http://" + address, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password,
		"AWS_EC2_METADATA_DISABLED": "true",
	}}, exited
}

// Put stores files in a folder, and returns the folder's source. Files above 5 MiB go up in several parts.
func (s *S3) Put(t testing.TB, folder string, files Files) string {
	t.Helper()
	for file, contents := range files {
		check(t, s.put(t.Context(), path.Join(folder, file), contents))
	}
	return "s3://" + bucket + "/" + folder
}

func (s *S3) put(ctx context.Context, key string, contents []byte) error {
	_, err := s.client.PutObject(ctx, bucket, key, bytes.NewReader(contents), int64(len(contents)), minio.PutObjectOptions{PartSize: 5 << 20})
	return err
}

func freePorts(t testing.TB, count int) []int {
	t.Helper()
	ports := make([]int, count)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer func() { _ = listener.Close() }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

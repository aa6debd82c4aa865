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
	s := startS3(t, host)
	testkit.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		if err := s.client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err != nil && minio.ToErrorResponse(err).Code != minio.BucketAlreadyOwnedByYou {
			return err
		}
		return s.put(ctx, "ready", []byte("ready"))
	})
	return s
}

func startS3(t testing.TB, host string) *S3 {
	t.Helper()
	dir := t.TempDir()
	identities := fmt.Sprintf(`{"identities":[{"name":%q,"credentials":[{"accessKey":%[1]q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`, user, password)
	check(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=" + host, "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	port := testkit.FreePort(t)
	for service, port := range map[string]string{"s3": port, "master": testkit.FreePort(t), "volume": testkit.FreePort(t), "filer": testkit.FreePort(t)} {
		args = append(args, "-"+service+".port="+port, "-"+service+".port.grpc="+testkit.FreePort(t))
	}
	server := exec.Command(testkit.Tool(t, "s3", "weed"), args...)
	server.Dir = dir
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})

	address := net.JoinHostPort(host, port)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(user, password, ""), Region: "us-east-1", MaxRetries: 1})
	check(t, err)
	return &S3{client: client, Env: map[string]string{
		"AWS_ENDPOINT_URL": "http://" + address, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password,
		"AWS_EC2_METADATA_DISABLED": "true",
	}}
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

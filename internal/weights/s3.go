package weights

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"recua.dev/recua/internal/weights/source"
)

const awsEndpoint = "https://s3.amazonaws.com"

var md5ETag = regexp.MustCompile(`^[0-9a-f]{32}$`)

// bucket is one bucket on an S3 server.
type bucket struct {
	client *minio.Client
	name   string
}

// s3Endpoint reads the AWS SDK's variables, and those that KServe and OpenShift AI put in their Secrets.
func s3Endpoint(env variables) string {
	endpoint := cmp.Or(env.first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_S3_ENDPOINT", "S3_ENDPOINT"), awsEndpoint)
	switch {
	case strings.Contains(endpoint, "://"):
		return strings.TrimRight(endpoint, "/")
	case env.off("S3_USE_HTTPS"):
		return "http://" + endpoint
	}
	return "https://" + endpoint
}

func openBucket(name string, env variables, transport http.RoundTripper) (bucket, error) {
	endpoint, err := url.Parse(s3Endpoint(env))
	if err != nil || endpoint.Host == "" {
		return bucket{}, refuse(ReasonInvalid, "AWS_ENDPOINT_URL is not a URL; write it like https://s3.example.com")
	}
	creds, err := s3Credentials(env, transport)
	if err != nil {
		return bucket{}, err
	}
	options := &minio.Options{
		Creds: creds, Secure: endpoint.Scheme == "https", Transport: transport,
		Region: env.first("AWS_REGION", "AWS_DEFAULT_REGION"), MaxRetries: 1,
	}
	if env.on("S3_USE_VIRTUAL_BUCKET", "S3_USER_VIRTUAL_BUCKET") {
		options.BucketLookup = minio.BucketLookupDNS
	}
	client, err := minio.New(endpoint.Host, options)
	if err != nil {
		return bucket{}, refuse(ReasonInvalid, "S3 endpoint: %v", err)
	}
	return bucket{client, name}, nil
}

// s3Credentials tries keys, a workload identity, the user's profile and the machine's role, and else is anonymous.
func s3Credentials(env variables, transport http.RoundTripper) (*credentials.Credentials, error) {
	id, secret := env.first("AWS_ACCESS_KEY_ID", "awsAccessKeyID"), env.first("AWS_SECRET_ACCESS_KEY", "awsSecretAccessKey")
	switch {
	case (id == "") != (secret == ""):
		return nil, refuse(ReasonDenied, "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both")
	case id != "":
		return credentials.NewStaticV4(id, secret, env.first("AWS_SESSION_TOKEN")), nil
	case env.on("S3_ANONYMOUS", "awsAnonymousCredential"):
		return credentials.NewStaticV4("", "", ""), nil
	}
	role := &credentials.IAM{Client: &http.Client{Transport: transport, Timeout: 30 * time.Second}, Region: env.first("AWS_REGION", "AWS_DEFAULT_REGION")}
	role.EKSIdentity.TokenFile, role.EKSIdentity.RoleARN = env.first("AWS_WEB_IDENTITY_TOKEN_FILE"), env.first("AWS_ROLE_ARN")
	if role.EKSIdentity.TokenFile != "" {
		role.Endpoint = env.first("AWS_ENDPOINT_URL_STS")
		return credentials.New(role), nil
	}
	if env.first("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" {
		return credentials.New(role), nil
	}
	chain := []credentials.Provider{&credentials.FileAWSCredentials{
		Filename: cmp.Or(env.first("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join("/", env.first("HOME"), ".aws", "credentials")),
		Profile:  env.first("AWS_PROFILE"),
	}}
	if usesMachineRole(env) {
		role.Client = &http.Client{Timeout: time.Second}
		chain = append(chain, role)
	}
	return credentials.NewChainCredentials(chain), nil
}

// usesMachineRole is false for any server but Amazon's, which could not check such a credential and should not see it.
func usesMachineRole(env variables) bool {
	endpoint, err := url.Parse(s3Endpoint(env))
	return err == nil && strings.HasSuffix(endpoint.Hostname(), ".amazonaws.com") && !env.on("AWS_EC2_METADATA_DISABLED")
}

func listS3(ctx context.Context, src source.Source, env variables, transport http.RoundTripper) (*listing, error) {
	b, err := openBucket(src.Repo, env, transport)
	if err != nil {
		return nil, err
	}
	l := &listing{}
	if l.files, err = b.find(ctx, src.Path); err != nil {
		return nil, err
	}
	if err := l.within(src.Path); err != nil {
		return nil, err
	}
	if unpack := unpackerFor(l.named); unpack != nil {
		l.files[0].unpack, l.named, l.whole = unpack, "", true
	}
	// Only what a model could load counts, so that a new README or a neighbour does not break the pin.
	versions := sha256.New()
	for _, f := range l.files {
		if !papers.MatchString(f.name) && (l.named == "" || sameModel(f.name, l.named)) {
			_, _ = fmt.Fprintln(versions, f.name, f.size, f.version[strings.LastIndex(f.version, " ")+1:])
		}
	}
	l.digest = fmt.Sprintf("sha256:%x", versions.Sum(nil))
	return l, nil
}

// find lists a folder, or a file with its neighbours. A single file needs no right to list the bucket.
func (b bucket) find(ctx context.Context, key string) ([]remoteFile, error) {
	if key == "" {
		return b.list(ctx, "", true)
	}
	if formatOf(key) == "" && unpackerFor(key) == nil {
		if files, err := b.list(ctx, key+"/", true); err != nil || len(files) > 0 {
			return files, err
		}
	} else if formatOf(key) != "" {
		if files, err := b.list(ctx, strings.TrimSuffix(key, path.Base(key)), false); Reason(err) != ReasonDenied {
			return files, err
		}
	}
	var files []remoteFile
	for _, part := range shards(key) {
		info, err := b.client.StatObject(ctx, b.name, part, minio.StatObjectOptions{})
		if err != nil {
			return nil, b.explain(err)
		}
		files = append(files, b.file(part, info))
	}
	return files, nil
}

func (b bucket) list(ctx context.Context, prefix string, recursive bool) ([]remoteFile, error) {
	var files []remoteFile
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: recursive}) {
		switch {
		case object.Err != nil:
			return nil, b.explain(object.Err)
		case len(files) == maxFiles:
			return nil, tooManyFiles()
		case !strings.HasSuffix(object.Key, "/"):
			files = append(files, b.file(object.Key, object))
		}
	}
	// The iterator ends without an error when the context does.
	return files, ctx.Err()
}

func (b bucket) file(key string, info minio.ObjectInfo) remoteFile {
	etag := strings.Trim(info.ETag, `"`)
	return remoteFile{
		name: key, size: info.Size,
		version: strings.Join([]string{b.client.EndpointURL().Host, b.name, key, etag}, " "),
		prepare: func(ctx context.Context) (string, error) { return b.checksum(ctx, key) },
		open: func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
			var options minio.GetObjectOptions
			if length >= 0 {
				options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
			}
			body, now, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, key, options)
			if err != nil {
				return nil, b.explain(err)
			}
			if now.ETag != "" && etag != "" && now.ETag != etag {
				_ = body.Close()
				return nil, replaced()
			}
			return body, nil
		},
	}
}

func (b bucket) checksum(ctx context.Context, key string) (string, error) {
	info, err := b.client.StatObject(ctx, b.name, key, minio.StatObjectOptions{Checksum: true})
	if err != nil {
		return "", b.explain(err)
	}
	return objectChecksum(info), nil
}

// objectChecksum returns a checksum of the whole object, if the server has one. Those of multipart uploads, which end
// in -N, and the tags of encrypted objects are not.
func objectChecksum(info minio.ObjectInfo) string {
	for _, c := range []struct{ name, value string }{{"sha256", info.ChecksumSHA256}, {"crc64nvme", info.ChecksumCRC64NVME}} {
		if sum, err := base64.StdEncoding.DecodeString(c.value); err == nil && len(sum) > 0 && info.ChecksumMode != "COMPOSITE" {
			return c.name + ":" + hex.EncodeToString(sum)
		}
	}
	for name := range info.Metadata {
		if strings.HasPrefix(name, "X-Amz-Server-Side-Encryption") {
			return ""
		}
	}
	if md5ETag.MatchString(info.ETag) {
		return "md5:" + info.ETag
	}
	return ""
}

func (b bucket) explain(err error) error {
	answer := minio.ToErrorResponse(err)
	switch {
	case answer.Code == minio.NoSuchBucket:
		return refuse(ReasonNotFound, "%s has no bucket %q; check the name and AWS_ENDPOINT_URL", b.client.EndpointURL().Host, b.name)
	case answer.StatusCode == http.StatusNotFound:
		return refuse(ReasonNotFound, "there is no such object or folder; check the path")
	case denied(answer.StatusCode):
		return refuse(ReasonDenied, "%s answered %s; put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY that may list and read the bucket in the Model's sourceSecret, or give its service account a role",
			b.client.EndpointURL().Host, answer.Code)
	case answer.StatusCode == http.StatusMovedPermanently || answer.Code == "AuthorizationHeaderMalformed":
		return refuse(ReasonInvalid, "the bucket is in another region; set AWS_REGION to %s", cmp.Or(answer.Region, "that one"))
	}
	return withoutURL(err)
}

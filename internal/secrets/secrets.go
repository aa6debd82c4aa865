// Package secrets reads Secrets from a cluster, or from the folder that stands in for them under recua up.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reader returns the keys and values of a Secret. The error of a missing one matches fs.ErrNotExist.
type Reader interface {
	Read(ctx context.Context, namespace, name string) (map[string]string, error)
}

type missingError string

func (e missingError) Error() string { return string(e) }

func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// Dir reads each value from the file NAMESPACE/NAME/KEY below it.
type Dir string

// Read implements Reader. It drops the byte order mark and the final line end that editors add.
func (d Dir) Read(_ context.Context, namespace, name string) (map[string]string, error) {
	for _, part := range []string{namespace, name} {
		if len(validation.IsDNS1123Subdomain(part)) > 0 {
			return nil, fmt.Errorf("secret name %q is not valid; use lower-case letters, digits, '-' and '.'", part)
		}
	}
	dir := filepath.Join(string(d), namespace, name)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingError(fmt.Sprintf("secret %q not found; make the folder %s with one file for each key", name, dir))
	}
	if err != nil {
		return nil, fmt.Errorf("secret %q: %w", name, err)
	}
	values := make(map[string]string, len(entries))
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("secret %q: %w", name, err)
		}
		values[entry.Name()] = strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	}
	return values, nil
}

// Cluster reads Secrets from the API server. Client should be uncached, so that no right to list them is needed.
type Cluster struct{ Client client.Reader }

// Read implements Reader.
func (c Cluster) Read(ctx context.Context, namespace, name string) (map[string]string, error) {
	var secret corev1.Secret
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret); err != nil {
		if client.IgnoreNotFound(err) == nil {
			return nil, missingError(fmt.Sprintf("secret %q not found; create it in namespace %q", name, namespace))
		}
		return nil, fmt.Errorf("secret %q: %w", name, err)
	}
	values := make(map[string]string, len(secret.Data))
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values, nil
}

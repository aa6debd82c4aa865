package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/secrets"
)

// errUnset stands for an optional reference that finds nothing.
var errUnset = errors.New("unset")

// environment is that of recua up, with the Replica's variables and its downloader's credentials on top.
func (h *Host) environment(ctx context.Context, replica *v1alpha1.Replica) ([]string, error) {
	// Without this, Python's setproctitle writes over the environment, and with it the member's mark.
	env := append(os.Environ(), "SPT_NOENV=1")
	defined := map[string]string{}
	for _, variable := range replica.Spec.Engine.Env {
		value, err := h.value(ctx, replica, variable, defined)
		if errors.Is(err, errUnset) {
			continue
		}
		if err != nil {
			return nil, badEnvironment("engine.env "+variable.Name, err)
		}
		defined[variable.Name] = value
		env = append(env, variable.Name+"="+value)
	}
	if name := replica.Spec.SourceSecret; name != "" {
		values, err := h.secret(ctx, replica, name)
		if err != nil {
			return nil, badEnvironment("sourceSecret", err)
		}
		for key, value := range values {
			// A file manager leaves binary files such as .DS_Store in the folder, and no variable can hold a zero byte.
			if !strings.ContainsRune(value, 0) {
				env = append(env, launch.EnvSourcePrefix+key+"="+value)
			}
		}
	}
	return env, nil
}

func badEnvironment(field string, err error) error {
	return &runtime.Obstacle{Reason: "BadEnvironment", Message: field + ": " + err.Error(), NeedsUser: true}
}

func (h *Host) secret(ctx context.Context, replica *v1alpha1.Replica, name string) (map[string]string, error) {
	return secrets.Dir(h.options.Home.Secrets()).Read(ctx, replica.Namespace, name)
}

func (h *Host) value(ctx context.Context, replica *v1alpha1.Replica, variable corev1.EnvVar, defined map[string]string) (string, error) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return expand(variable.Value, defined), nil
	case from.SecretKeyRef != nil:
		return h.secretValue(ctx, replica, from.SecretKeyRef)
	case from.FieldRef != nil:
		return h.fieldValue(replica, from.FieldRef.FieldPath)
	}
	return "", errors.New("on one machine valueFrom takes only secretKeyRef and fieldRef; write the value itself")
}

func (h *Host) secretValue(ctx context.Context, replica *v1alpha1.Replica, ref *corev1.SecretKeySelector) (string, error) {
	values, err := h.secret(ctx, replica, ref.Name)
	value, found := values[ref.Key]
	switch {
	case found:
		return value, nil
	case ptr.Deref(ref.Optional, false) && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return "", errUnset
	case err != nil:
		return "", err
	}
	return "", fmt.Errorf("secret %q has no key %q; write it to %s/%s/%s/%s",
		ref.Name, ref.Key, h.options.Home.Secrets(), replica.Namespace, ref.Name, ref.Key)
}

func (h *Host) fieldValue(replica *v1alpha1.Replica, path string) (string, error) {
	switch path {
	case "metadata.name":
		return replica.Name, nil
	case "metadata.namespace":
		return replica.Namespace, nil
	case "spec.nodeName":
		return h.hostname, nil
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return loopback, nil
	}
	return "", fmt.Errorf("the field %s exists only in a pod; write the value itself", path)
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand follows Kubernetes: $(NAME) is an earlier variable, an unknown name stays as it is, and $$ is one $.
func expand(text string, defined map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := defined[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

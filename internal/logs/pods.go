package logs

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Pods is the Source of a cluster. It reads with the rights of Config.
type Pods struct{ Config *rest.Config }

// Open implements Source.
func (p Pods) Open(ctx context.Context, member Member, options Options) (io.ReadCloser, error) {
	if member.Pod == "" {
		return nil, fs.ErrNotExist
	}
	core, err := typedcorev1.NewForConfig(p.Config)
	if err != nil {
		return nil, err
	}
	request := &corev1.PodLogOptions{Container: "main", Follow: options.Follow, Previous: options.Previous}
	if options.Tail >= 0 {
		request.TailLines = new(int64(options.Tail))
	}
	log, err := core.Pods(member.Namespace).GetLogs(member.Pod, request).Stream(ctx)
	// The kubelet answers 400 for a container that has not started, or that has no run before this one.
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return nil, fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return log, err
}

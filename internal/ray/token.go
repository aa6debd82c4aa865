package ray

import (
	"context"

	"google.golang.org/grpc/metadata"
)

// WithToken returns a context whose calls show a head the cluster's token. A head that demands none ignores it.
func WithToken(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

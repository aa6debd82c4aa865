package ray

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	service       = "/ray.rpc.autoscaler.AutoscalerStateService/"
	callTimeout   = 3 * time.Second
	maxReplyBytes = 16 << 20
)

// Head is a connection to the control store (GCS) of a Ray cluster.
type Head struct{ conn *grpc.ClientConn }

// Dial returns the head at host:port. It connects on first use, and again whenever it must.
func Dial(address string) (*Head, error) {
	retry := backoff.DefaultConfig
	retry.MaxDelay = time.Second
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: callTimeout}),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(rawCodec{}), grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	if err != nil {
		return nil, fmt.Errorf("connecting to Ray's head: %w", err)
	}
	return &Head{conn}, nil
}

// Close ends the connection.
func (h *Head) Close() { _ = h.conn.Close() }

// State returns the nodes and the demand that they do not meet.
func (h *Head) State(ctx context.Context) (*State, error) {
	reply, err := h.call(ctx, "GetClusterResourceState", nil)
	if err != nil {
		return nil, err
	}
	return decodeStateReply(reply)
}

// DrainIdle asks Ray to give up a node. It accepts only if the node is still idle, and then sends it no more work.
func (h *Head) DrainIdle(ctx context.Context, node []byte) (accepted bool, err error) {
	reply, err := h.call(ctx, "DrainNode", encodeIdleDrain(node))
	if err != nil {
		return false, err
	}
	return decodeDrainReply(reply)
}

func (h *Head) call(ctx context.Context, method string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var reply []byte
	if err := h.conn.Invoke(ctx, service+method, &request, &reply); err != nil {
		return nil, fmt.Errorf("asking Ray's head: %w", err)
	}
	return reply, nil
}

// rawCodec passes messages as *[]byte, since wire.go encodes them.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) ([]byte, error) { return *v.(*[]byte), nil }

func (rawCodec) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = data
	return nil
}

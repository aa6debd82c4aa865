package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
)

type splitOptions struct {
	// Connector and Role come from vLLM's --kv-transfer-config.
	Connector string `json:"kv_connector"`
	Role      string `json:"kv_role"`
	// mode and bootstrapPort are SGLang's.
	mode          string
	bootstrapPort int
	sideHost      string
	sidePort      int
}

func (o *splitOptions) flags(set *flag.FlagSet) {
	set.Func("kv-transfer-config", "", func(text string) error { return json.Unmarshal([]byte(text), o) })
	set.StringVar(&o.mode, "disaggregation-mode", "", "")
	set.IntVar(&o.bootstrapPort, "disaggregation-bootstrap-port", 8998, "")
	o.sideHost = cmp.Or(os.Getenv("VLLM_NIXL_SIDE_CHANNEL_HOST"), "localhost")
	o.sidePort = envInt("VLLM_NIXL_SIDE_CHANNEL_PORT", 5600)
}

func (o *splitOptions) nixl(role string) bool {
	return o.Connector == "NixlConnector" && (o.Role == role || o.Role == "kv_both")
}

func (o *splitOptions) paired() bool { return o.mode == "prefill" || o.mode == "decode" }

// transferParams is vLLM's kv_transfer_params.
type transferParams struct {
	RemoteDecode  bool     `json:"do_remote_decode"`
	RemotePrefill bool     `json:"do_remote_prefill"`
	BlockIDs      []uint64 `json:"remote_block_ids"`
	EngineID      string   `json:"remote_engine_id"`
	RequestID     string   `json:"remote_request_id"`
	Host          string   `json:"remote_host"`
	Port          int      `json:"remote_port"`
	TPSize        int      `json:"tp_size"`
}

// bootstrap is what SGLang's pair of requests carries.
type bootstrap struct {
	BootstrapHost string `json:"bootstrap_host"`
	BootstrapPort int    `json:"bootstrap_port"`
	BootstrapRoom *int64 `json:"bootstrap_room"`
}

// checkSplit refuses every departure from the two protocols, also those that a real engine lets pass at a cost.
func (s *server) checkSplit(g *generation) error {
	switch t := g.Transfer; {
	case s.split.paired() && (g.BootstrapHost == "" || g.BootstrapPort == 0 || g.BootstrapRoom == nil || *g.BootstrapRoom < 0):
		return badRequest("a disaggregated request needs bootstrap_host, bootstrap_port and bootstrap_room")
	case !s.split.paired() && g.bootstrap != (bootstrap{}):
		return badRequest("bootstrap fields reached an engine without --disaggregation-mode")
	case t == nil:
	case t.RemoteDecode == t.RemotePrefill:
		return badRequest("kv_transfer_params must set exactly one of do_remote_decode and do_remote_prefill")
	case t.RemoteDecode && !s.split.nixl("kv_producer"), t.RemotePrefill && !s.split.nixl("kv_consumer"):
		return badRequest("kv_transfer_params reached an engine whose --kv-transfer-config does not give it that role")
	case t.RemoteDecode && (g.Stream || g.seq.Output != 1):
		return badRequest("a prefill request must not stream, and must ask for one token")
	case t.RemotePrefill && (t.Host == "" || t.Port == 0 || t.EngineID == "" || len(t.BlockIDs) == 0):
		return badRequest("kv_transfer_params must be those that the prefill engine returned")
	case t.RemotePrefill && t.RequestID != g.id:
		return badRequest("both steps must carry the same X-Request-Id")
	}
	if s.split.mode == "prefill" {
		g.seq.Output = 1
	}
	return nil
}

// digest is what two engines compare to know that they were sent the same prompt.
func (g *generation) digest() uint64 {
	return hashTokens(g.seq.tokens, hashTokens(encode(g.seq.adapter+"\x00"+g.seq.salt), 0))
}

// sendCache offers a computed prompt to a decode engine. SGLang's prefill answers only once that has been taken.
func (s *server) sendCache(ctx context.Context, g *generation) error {
	if s.split.mode == "prefill" {
		ticket := ticket{Room: uint64(*g.BootstrapRoom), Digest: g.digest()}
		return s.handoffs.offerAndWait(ctx, ticket)
	}
	if g.Transfer != nil && g.Transfer.RemoteDecode {
		// Small enough to survive a proxy that reads numbers as floats, as real block ids are.
		room := uint64(rand.Uint32())
		s.handoffs.offer(ticket{Room: room, Digest: g.digest()})
		g.handoff = &transferParams{RemotePrefill: true, BlockIDs: []uint64{room}, EngineID: s.id, RequestID: g.id,
			Host: s.split.sideHost, Port: s.split.sidePort, TPSize: 1}
	}
	return nil
}

// receiveCache pulls the prompt from the prefill engine, if the request names one.
func (s *server) receiveCache(ctx context.Context, g *generation) error {
	var peer string
	want := ticket{Digest: g.digest()}
	switch t := g.Transfer; {
	case s.split.mode == "decode":
		peer = net.JoinHostPort(strings.Trim(g.BootstrapHost, "[]"), strconv.Itoa(g.BootstrapPort))
		want.Room = uint64(*g.BootstrapRoom)
	case t != nil && t.RemotePrefill:
		peer = net.JoinHostPort(t.Host, strconv.Itoa(t.Port))
		want.Room, want.Engine = t.BlockIDs[0], t.EngineID
	default:
		return nil
	}
	if err := pull(ctx, peer, want); err != nil {
		s.failedTransfers.Add(1)
		return fmt.Errorf("KV transfer from %s: %w", peer, err)
	}
	s.transfers.Add(1)
	g.seq.Transferred = true
	return nil
}

// listenForPulls opens the side channel or the bootstrap port.
func (s *server) listenForPulls(ctx context.Context) error {
	address := net.JoinHostPort(s.split.sideHost, strconv.Itoa(s.split.sidePort))
	if s.split.mode == "prefill" {
		address = s.address(s.split.bootstrapPort)
	} else if !s.split.nixl("kv_producer") {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	s.split.sidePort = listener.Addr().(*net.TCPAddr).Port
	s.serveHTTP(ctx, listener, handler(s.pulled))
	return nil
}

func (s *server) pulled(_ http.ResponseWriter, r *http.Request) error {
	var want ticket
	if err := s.readJSON(r, &want); err != nil {
		return err
	}
	if s.split.mode == "" && want.Engine != s.id {
		return errors.New("the prefill engine has restarted")
	}
	return s.handoffs.take(r.Context(), want, s.split.mode == "prefill")
}

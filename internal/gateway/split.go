package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
	"recua.dev/recua/internal/gateway/upstream"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/telemetry"
)

const (
	// maxPrefillReply has room for the block ids of the longest prompt.
	maxPrefillReply = 16 << 20
	// prefillGrace is how long a prefill replica may take to end its answer after decode has ended its own.
	prefillGrace = 5 * time.Second
)

var remoteDecode = []byte(`{"do_remote_decode":true,"do_remote_prefill":false,` +
	`"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null}`)

// acquirePrefill takes a prefill replica of decode's revision, since caches of different revisions do not fit together.
// It returns neither a target nor a failure when none can serve the request.
func (c *call) acquirePrefill(decode *target) (*target, *failure) {
	request := c.placement
	request.Endpoint, request.Revision, request.Streamed, request.MaxOutput = "", decode.endpoint.Revision, false, 1
	switch err := c.acquire(c.model.prefill, &request, &c.prefillSlot); {
	case errors.Is(err, routing.ErrNoEndpoint):
		return nil, nil
	case err != nil:
		return nil, c.unplaced(c.model.prefill, err)
	}
	if t := targetOf(&c.prefillSlot); t.holds(c.adapter) {
		return t, nil
	}
	c.prefillSlot.Release(routing.Result{})
	return nil, nil
}

// splitInSequence speaks vLLM's protocol: prefill computes the prompt and names its blocks, and decode pulls them.
// Decode can also do without, so a request never fails for want of a prefill replica.
func (c *call) splitInSequence(decode *target) *failure {
	c.record.Split, c.record.PrefillReplica = telemetry.SplitSkipped, ""
	// Only the decode replica has the previous response, which is the start of the prompt.
	if c.lease.Uncached() < c.settings.splitThreshold || !rawjson.Absent(c.previousResponse) {
		return c.forward(c.r.Context(), decode, nil)
	}
	c.record.Split = telemetry.SplitFellBack
	transfer, prefilled, f := c.prefillSomewhere(decode)
	if f != nil {
		c.record.Split = telemetry.NotSplit
		return f
	}
	if transfer == nil {
		return c.forward(c.r.Context(), decode, nil)
	}
	c.record.Split = telemetry.SplitTransferred
	c.lease.Offload()
	f = c.forward(c.r.Context(), decode, []rawjson.Edit{{Field: fieldTransfer, Value: transfer}})
	// Decode counts all that was transferred as cached, though prefill had to compute it.
	c.usage.Cached = min(prefilled.Cached, c.usage.Input)
	return f
}

// prefillSomewhere tries prefill replicas until one answers. The transfer is nil when none gave one.
func (c *call) prefillSomewhere(decode *target) (transfer []byte, usage meter.Usage, f *failure) {
	for range maxDeliveries - 1 {
		prefill, f := c.acquirePrefill(decode)
		if prefill == nil || slices.Contains(c.placement.Avoid, prefill.name) {
			c.prefillSlot.Release(routing.Result{})
			return nil, usage, f
		}
		transfer, usage, f = c.prefillOn(prefill)
		release(&c.prefillSlot, usage, f)
		if transfer != nil {
			c.record.PrefillReplica = prefill.name
		}
		if f == nil || f.fault == blameless {
			return transfer, usage, f
		}
		c.record.Retries++
		c.placement.Avoid = append(c.placement.Avoid, prefill.name)
	}
	return nil, usage, nil
}

func (c *call) prefillOn(t *target) (transfer []byte, usage meter.Usage, f *failure) {
	leg := c.trace.StartLeg("prefill", t.name)
	defer func() { leg.End(time.Time{}, f.spanError()) }()
	request, f := c.request(t, leg, c.prefillEdits())
	if f != nil {
		return nil, usage, f
	}
	ctx := c.r.Context()
	response, err := t.conns.Do(ctx, &request)
	if err != nil {
		return nil, usage, c.lost(ctx, t, err)
	}
	defer response.Close()
	if response.Status >= http.StatusMultipleChoices {
		return nil, usage, refusedBy(t, response)
	}
	reply, err := response.ReadAll(nil, maxPrefillReply)
	if err != nil {
		return nil, usage, c.lost(ctx, t, err)
	}
	c.bodyMeter.Reset()
	c.bodyMeter.Feed(reply)
	// The shape of the parameters changes between versions, so they go on as raw bytes.
	if object := new(rawjson.Object); object.Scan(reply) == nil && bytes.HasPrefix(object.Get(fieldTransfer.Name()), []byte("{")) {
		transfer = object.Get(fieldTransfer.Name())
	}
	return transfer, c.bodyMeter.Usage(), nil
}

// prefillEdits ask for one token, unstreamed, and for the prompt's blocks to be kept.
func (c *call) prefillEdits() []rawjson.Edit {
	edits := []rawjson.Edit{
		{Field: fieldTransfer, Value: remoteDecode}, {Field: fieldStream, Value: jsonFalse}, {Field: fieldStreamOptions}, {Field: fieldMinTokens},
	}
	if c.route.dialect == meter.Responses {
		return append(edits, rawjson.Edit{Field: fieldMaxOutput, Value: jsonOne}, rawjson.Edit{Field: fieldStore, Value: jsonFalse})
	}
	if c.object.Get(fieldMaxCompletion.Name()) != nil {
		edits = append(edits, rawjson.Edit{Field: fieldMaxCompletion, Value: jsonOne})
	}
	return append(edits, rawjson.Edit{Field: fieldMaxTokens, Value: jsonOne})
}

// concurrentPrefill is the prefill leg of an SGLang pair, which runs beside the decode leg.
type concurrentPrefill struct {
	cancel context.CancelCauseFunc
	// sent is closed once the leg no longer needs the request's body, and done once it has ended.
	sent, done chan struct{}
	// answered is set once decode answers, after which a failure of prefill no longer matters.
	answered atomic.Bool
}

// splitAtOnce speaks SGLang's protocol: both replicas get the request together, and meet in a room that it names.
func (c *call) splitAtOnce(decode *target) *failure {
	prefill, f := c.acquirePrefill(decode)
	if f != nil {
		return f
	}
	if prefill == nil {
		return fail(http.StatusServiceUnavailable, "model_not_ready", "model %q has no prefill replica for this request", c.model.name).blame(decode, unready)
	}
	c.record.Split, c.record.PrefillReplica = telemetry.SplitTransferred, prefill.name
	c.lease.Offload()
	// A batch takes the rooms that follow this one, which must stay below 2^63 too.
	edits := prefill.bootstrap(rand.Int64N(1 << 62))
	leg := c.trace.StartLeg("prefill", prefill.name)
	request, f := c.request(prefill, leg, edits)
	if f != nil {
		return f
	}
	request.Header, request.Body = slices.Clone(request.Header), slices.Clone(request.Body)

	ctx, cancel := context.WithCancelCause(c.r.Context())
	pair := &concurrentPrefill{cancel: cancel, sent: make(chan struct{}), done: make(chan struct{})}
	c.pair = pair
	go func() {
		defer close(pair.done)
		f := pair.run(ctx, prefill, &request)
		leg.End(time.Time{}, f.spanError())
		release(&c.prefillSlot, meter.Usage{}, f)
		if f != nil && !pair.answered.Load() {
			cancel(f) // Decode would wait minutes for a cache that is not coming.
		}
	}()
	return c.forward(ctx, decode, edits)
}

func (p *concurrentPrefill) run(ctx context.Context, t *target, request *upstream.Request) *failure {
	response, err := t.conns.Do(ctx, request)
	close(p.sent)
	if err != nil {
		return explainLoss(ctx, t, request.Deadline, err)
	}
	defer response.Close()
	if response.Status >= http.StatusMultipleChoices {
		return refusedBy(t, response)
	}
	for err == nil {
		_, err = response.Next()
	}
	if !errors.Is(err, io.EOF) {
		return explainLoss(ctx, t, request.Deadline, err)
	}
	return nil
}

// endPair waits for the prefill leg. It cancels that when decode has failed, but not merely because decode was first.
func (c *call) endPair(f *failure) {
	pair := c.pair
	if pair == nil {
		return
	}
	if f == nil {
		select {
		case <-pair.done:
		case <-time.After(prefillGrace):
		}
	}
	pair.cancel(nil)
	<-pair.done
	c.pair = nil
}

package main

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	modelName = "bench"
	// backendPorts gives the cache-aware proxies a choice to make.
	backendPorts = 4

	streamChunks = 50
	chunkGap     = 20 * time.Millisecond
)

const (
	head  = `{"id":"chatcmpl-7f3a9c0e5b1d4e2f","created":1767225600,"model":"` + modelName + `",`
	usage = `"usage":{"prompt_tokens":2000,"completion_tokens":50,"total_tokens":2050,"prompt_tokens_details":{"cached_tokens":1500}}`

	answer = head + `"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"The train of llamas ` +
		`left the valley at dawn, and reached the pass before the snow did."},"logprobs":null,"finish_reason":"stop"}],` + usage + `}`
	chunk = `data: ` + head + `"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":" llama"},` +
		`"logprobs":null,"finish_reason":null}]}` + "\n\n"
	usageChunk = `data: ` + head + `"object":"chat.completion.chunk","choices":[],` + usage + "}\n\n"
	lastChunk  = "data: [DONE]\n\n"
)

// The starts of the three kinds of request, by which the backend tells them apart without parsing.
const (
	plainStart  = `{"model":"` + modelName + `","max_tokens":50,"stream":false,`
	streamStart = `{"model":"` + modelName + `","max_tokens":50,"stream":true,`
	heldStart   = `{"model":"` + modelName + `","max_tokens":51,"stream":true,`
)

// backend stands in for engines that take no time.
type backend struct {
	server    http.Server
	addresses []string
}

func startBackend() (*backend, error) {
	b := &backend{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", chat)
	mux.HandleFunc("GET /", describe)
	b.server.Handler = mux
	for range backendPorts {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			b.close()
			return nil, err
		}
		b.addresses = append(b.addresses, listener.Addr().String())
		go func() { _ = b.server.Serve(listener) }()
	}
	return b, nil
}

func (b *backend) close() { _ = b.server.Close() }

func (b *backend) urls() (urls []string) {
	for _, address := range b.addresses {
		urls = append(urls, "http://"+address)
	}
	return urls
}

// describe answers all that the routers ask a worker before they use it.
func describe(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"object":"list","data":[{"id":"`+modelName+`","object":"model","owned_by":"sglang"}],`+
		`"model_path":"`+modelName+`","served_model_name":"`+modelName+`","is_generation":true}`)
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func chat(w http.ResponseWriter, r *http.Request) {
	body := bodies.Get().(*bytes.Buffer)
	body.Reset()
	_, _ = body.ReadFrom(r.Body)
	// Routers that decode the body write its fields in another order, at either end.
	ends := body.Bytes()
	has := func(text string) bool {
		const reach = 1024
		return bytes.Contains(ends[:min(len(ends), reach)], []byte(text)) || bytes.Contains(ends[max(len(ends)-reach, 0):], []byte(text))
	}
	streamed, held, withUsage := has(`"stream":true`), has(`"max_tokens":51`) || has(`"max_completion_tokens":51`), has(`"include_usage":true`)
	bodies.Put(body)
	if !streamed {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for range streamChunks {
		_, _ = io.WriteString(w, chunk)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		if held {
			<-r.Context().Done()
			return
		}
		time.Sleep(chunkGap)
	}
	if withUsage {
		_, _ = io.WriteString(w, usageChunk)
	}
	_, _ = io.WriteString(w, lastChunk)
}

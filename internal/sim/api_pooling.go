package sim

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
)

const dimensions = 16

// pool runs prompts that have no output, and returns their tokens.
func (s *server) pool(ctx context.Context, model string, all [][]uint32) (*usage, error) {
	adapter, err := s.adapterOf(model)
	if err != nil {
		return nil, err
	}
	if err := s.inject(ctx, s.faults.of(s.requests.Add(1))); err != nil {
		return nil, err
	}
	total := 0
	for _, tokens := range all {
		seq, err := s.newSequence(tokens, 1, adapter, "")
		if err != nil {
			return nil, err
		}
		if !s.loop.generate(ctx, seq, nil) {
			s.aborted.Add(1)
			return nil, ctx.Err()
		}
		total += len(tokens)
	}
	s.finished.Add(1)
	return &usage{Prompt: total, Total: total}, nil
}

// embed counts tokens into buckets, so that equal texts get equal unit vectors.
func embed(tokens []uint32) []float32 {
	vector := make([]float32, dimensions)
	for i := range tokens {
		vector[hashTokens(tokens[i:i+1], 0)%dimensions]++
	}
	norm := float32(math.Sqrt(float64(dot(vector, vector))))
	for i := range vector {
		vector[i] /= norm
	}
	return vector
}

func dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	// Embedding is a list of numbers, or their bytes in base64.
	Embedding any `json:"embedding"`
}

type ranking struct {
	Index    int     `json:"index"`
	Score    float32 `json:"relevance_score"`
	Document struct {
		Text string `json:"text"`
	} `json:"document"`
}

type pooled struct {
	Object      string      `json:"object"`
	Model       string      `json:"model"`
	Fingerprint string      `json:"system_fingerprint"`
	Data        []embedding `json:"data,omitempty"`
	Results     []ranking   `json:"results,omitempty"`
	Usage       *usage      `json:"usage"`
}

func (s *server) embeddings(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Model  string          `json:"model"`
		Input  json.RawMessage `json:"input"`
		Format string          `json:"encoding_format"`
	}
	if err := s.readJSON(r, &req); err != nil {
		return err
	}
	all, err := prompts("input", req.Input)
	if err != nil {
		return err
	}
	reply := pooled{Object: "list", Model: req.Model, Fingerprint: fingerprint}
	if reply.Usage, err = s.pool(r.Context(), req.Model, all); err != nil {
		return err
	}
	for i, tokens := range all {
		e := embedding{Object: "embedding", Index: i, Embedding: embed(tokens)}
		if req.Format == "base64" {
			raw, _ := binary.Append(nil, binary.LittleEndian, e.Embedding)
			e.Embedding = base64.StdEncoding.EncodeToString(raw)
		}
		reply.Data = append(reply.Data, e)
	}
	return writeJSON(w, reply)
}

func (s *server) rerank(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Model     string   `json:"model"`
		Query     string   `json:"query"`
		Documents []string `json:"documents"`
		TopN      int      `json:"top_n"`
	}
	err := s.readJSON(r, &req)
	if err != nil {
		return err
	}
	if req.Query == "" || len(req.Documents) == 0 || slices.Contains(req.Documents, "") {
		return badRequest("query and documents must not be empty")
	}
	reply, query := pooled{Object: "list", Model: req.Model, Fingerprint: fingerprint}, embed(encode(req.Query))
	var pairs [][]uint32
	for i, document := range req.Documents {
		rank := ranking{Index: i, Score: dot(query, embed(encode(document)))}
		rank.Document.Text = document
		reply.Results, pairs = append(reply.Results, rank), append(pairs, encode(req.Query+document))
	}
	if reply.Usage, err = s.pool(r.Context(), req.Model, pairs); err != nil {
		return err
	}
	slices.SortStableFunc(reply.Results, func(a, b ranking) int { return cmp.Compare(b.Score, a.Score) })
	if req.TopN > 0 {
		reply.Results = reply.Results[:min(req.TopN, len(reply.Results))]
	}
	return writeJSON(w, reply)
}

func (s *server) transcription(w http.ResponseWriter, r *http.Request) error {
	if err := r.ParseMultipartForm(maxBody); err != nil {
		return badRequest("reading the form: %v", err)
	}
	files := r.MultipartForm.File["file"]
	if len(files) == 0 {
		return badRequest("the form has no file")
	}
	// A kilobyte of sound stands for one token.
	used, err := s.pool(r.Context(), r.FormValue("model"), [][]uint32{make([]uint32, 1+files[0].Size>>10)})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("This transcript of %d bytes is simulated.", files[0].Size)
	if r.FormValue("response_format") == "text" {
		_, _ = io.WriteString(w, text)
		return nil
	}
	return writeJSON(w, struct {
		Text  string `json:"text"`
		Usage *usage `json:"usage"`
	}{text, used})
}

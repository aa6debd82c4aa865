package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// adapterSet maps the names of the loaded adapters to their paths.
type adapterSet struct {
	mu    sync.Mutex
	paths map[string]string
}

func (a *adapterSet) load(name, path string, replace bool) error {
	if name == "" || path == "" {
		return badRequest("Both 'lora_name' and 'lora_path' must be provided.")
	}
	info, err := os.Stat(path)
	if err != nil {
		return refusal(http.StatusNotFound, "Loading lora %s failed: No adapter found for %s", name, path)
	}
	if config, _ := os.ReadFile(filepath.Join(path, "adapter_config.json")); info.IsDir() && !json.Valid(config) {
		return badRequest("Loading lora %s failed: adapter_config.json is missing or not JSON", name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, loaded := a.paths[name]; loaded && !replace {
		return badRequest("The lora adapter '%s' has already been loaded.", name)
	}
	if a.paths == nil {
		a.paths = map[string]string{}
	}
	a.paths[name] = path
	return nil
}

// loadFirstAdapters reads --lora-modules, where each is NAME=PATH or JSON.
func (s *server) loadFirstAdapters(context.Context) error {
	for _, module := range s.adapters {
		var adapter struct{ Name, Path string }
		if json.Unmarshal([]byte(module), &adapter) != nil {
			adapter.Name, adapter.Path, _ = strings.Cut(module, "=")
		}
		if err := s.loaded.load(adapter.Name, adapter.Path, false); err != nil {
			return fmt.Errorf("--lora-modules %s: %w", module, err)
		}
	}
	return nil
}

// adapterOf returns the adapter that a request's model names, in vLLM's way or SGLang's. The base model gives "".
func (s *server) adapterOf(model string) (string, error) {
	if model == "" || slices.Contains(s.names, model) {
		return "", nil
	}
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	name := strings.TrimPrefix(model, s.names[0]+":")
	if _, loaded := s.loaded.paths[name]; !loaded {
		return "", refusal(http.StatusNotFound, "The model `%s` does not exist.", model)
	}
	return name, nil
}

type adapterRequest struct {
	Name    string `json:"lora_name"`
	Path    string `json:"lora_path"`
	Replace bool   `json:"load_inplace"`
}

func (s *server) loadAdapter(w http.ResponseWriter, r *http.Request) error {
	var req adapterRequest
	if err := s.readJSON(r, &req); err != nil {
		return err
	}
	if err := s.loaded.load(req.Name, req.Path, req.Replace); err != nil {
		return err
	}
	s.log.Printf("loaded adapter %q", req.Name)
	_, _ = fmt.Fprintf(w, "Success: LoRA adapter '%s' added successfully.", req.Name)
	return nil
}

func (s *server) unloadAdapter(w http.ResponseWriter, r *http.Request) error {
	var req adapterRequest
	if err := s.readJSON(r, &req); err != nil {
		return err
	}
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	if _, loaded := s.loaded.paths[req.Name]; !loaded {
		return refusal(http.StatusNotFound, "The lora adapter '%s' cannot be found.", req.Name)
	}
	delete(s.loaded.paths, req.Name)
	_, _ = fmt.Fprintf(w, "Success: LoRA adapter '%s' removed successfully.", req.Name)
	return nil
}

type modelCard struct {
	ID          string  `json:"id"`
	Object      string  `json:"object"`
	Created     int64   `json:"created"`
	OwnedBy     string  `json:"owned_by"`
	Root        string  `json:"root"`
	Parent      *string `json:"parent"`
	MaxModelLen int     `json:"max_model_len"`
}

func (s *server) models(w http.ResponseWriter, _ *http.Request) error {
	var cards []modelCard
	add := func(id, root string, parent *string) {
		cards = append(cards, modelCard{id, "model", s.readyAt.Unix(), fingerprint, root, parent, s.maxModelLen})
	}
	for _, name := range s.names {
		add(name, name, nil)
	}
	s.loaded.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(s.loaded.paths)) {
		add(name, s.loaded.paths[name], &s.names[0])
	}
	s.loaded.mu.Unlock()
	return writeJSON(w, struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", cards})
}

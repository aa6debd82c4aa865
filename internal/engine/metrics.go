package engine

import (
	"bytes"
	"math"
	"strconv"
)

// Load is what an engine's metrics say about its work.
type Load struct {
	// Known is false when the text held none of the engines' counts of requests.
	Known            bool
	Running, Waiting int
	// KVUse is the used share of the cache, from 0 to 1, on the fullest rank. Idle cached blocks do not count.
	KVUse float64
	// CacheTokens is the size of the cache, and BlockSize the tokens in a block of it. 0 means unknown.
	CacheTokens int64
	BlockSize   int
	// Work grows whenever the engine gets something done. Only its changes have a meaning.
	Work float64
}

// ParseLoad reads the Prometheus text of vLLM, SGLang or llama.cpp. It skips what it does not understand, and
// allocates next to nothing.
func ParseLoad(text []byte) Load {
	var load Load
	for line := range bytes.Lines(text) {
		if name, ok := engineSeries(line); ok {
			load.read(name, line)
		}
	}
	return load
}

// engineSeries returns a series' name without the engine's prefix, which ends in a colon or an underscore.
func engineSeries(line []byte) ([]byte, bool) {
	for _, prefix := range []string{"vllm", "sglang", "llamacpp"} {
		if len(line) > len(prefix) && string(line[:len(prefix)]) == prefix {
			name := line[len(prefix)+1:]
			end := bytes.IndexAny(name, "{ ")
			return name[:max(end, 0)], end > 0
		}
	}
	return nil, false
}

func (l *Load) read(name, line []byte) {
	switch string(name) {
	case "num_requests_running", "num_running_reqs", "requests_processing":
		l.Running += int(sample(line))
		l.Known = true
	case "num_requests_waiting", "num_queue_reqs", "requests_deferred":
		l.Waiting += int(sample(line))
		l.Known = true
	case "kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage", "kv_cache_usage_ratio":
		l.KVUse = max(l.KVUse, min(1, sample(line)))
	case "prompt_tokens_total", "generation_tokens_total", "realtime_tokens_total", "n_decode_total":
		l.Work += sample(line)
	case "max_total_num_tokens":
		l.CacheTokens = max(l.CacheTokens, int64(sample(line)))
	case "cache_config_info":
		size := max(label(line, "block_size"), label(line, "page_size"))
		blocks := max(label(line, "num_gpu_blocks"), label(line, "num_pages"))
		l.BlockSize, l.CacheTokens = int(size), max(l.CacheTokens, size*blocks)
	}
}

// sample returns a line's value, or 0 when it is no sane one.
func sample(line []byte) float64 {
	rest := line[bytes.LastIndexByte(line, '}')+1:]
	_, rest, _ = bytes.Cut(rest, []byte(" "))
	rest, _, _ = bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	value, err := strconv.ParseFloat(string(rest), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > 1<<48 {
		return 0
	}
	return value
}

// label returns a label's value as a number, or 0.
func label(line []byte, name string) int64 {
	for _, before := range []string{"{", ",", " "} {
		if _, rest, found := bytes.Cut(line, []byte(before+name+`="`)); found {
			value, _, _ := bytes.Cut(rest, []byte(`"`))
			n, err := strconv.ParseUint(string(value), 10, 31)
			if err != nil {
				return 0
			}
			return int64(n)
		}
	}
	return 0
}

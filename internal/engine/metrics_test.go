package engine_test

import (
	"testing"

	"recua.dev/recua/internal/engine"
)

var expositions = map[string]engine.Load{
	`# HELP vllm:num_requests_running Number of requests.
vllm:num_requests_running{engine="0",model_name="a } b"} 3.0
vllm:num_requests_running{engine="1",model_name="a } b"} 2.0
vllm:num_requests_waiting{engine="0"} 7.0 1700000000
vllm:num_requests_waiting_by_reason{reason="capacity"} 7.0
vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:kv_cache_usage_perc{engine="1"} 0.25
vllm:generation_tokens_total{engine="0"} 1e+03
vllm:cache_config_info{mamba_block_size="None",block_size="16",num_gpu_blocks="100",num_gpu_blocks_override="None"} 1.0
`: {Known: true, Running: 5, Waiting: 7, KVUse: 0.5, CacheTokens: 1600, BlockSize: 16, Work: 1000},

	"sglang_num_running_reqs{tp_rank=\"0\"} 4\r\nsglang:num_queue_reqs 1\r\nsglang:token_usage NaN\r\nsglang:max_total_num_tokens 5000": {
		Known: true, Running: 4, Waiting: 1, CacheTokens: 5000,
	},
	"llamacpp:n_decode_total 120\nllamacpp:requests_processing 2\nllamacpp:requests_deferred 1\n": {Known: true, Running: 2, Waiting: 1, Work: 120},
	"<html>404</html>\nvllm\nvllm:\n": {},
}

func TestParseLoad(t *testing.T) {
	for text, want := range expositions {
		if got := engine.ParseLoad([]byte(text)); got != want {
			t.Errorf("got %+v, want %+v, from\n%s", got, want, text)
		}
	}
}

func FuzzParseLoad(f *testing.F) {
	for text := range expositions {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		l := engine.ParseLoad(text)
		if l.Running < 0 || l.Waiting < 0 || l.CacheTokens < 0 || !(l.KVUse >= 0 && l.KVUse <= 1) {
			t.Errorf("got %+v", l)
		}
	})
}

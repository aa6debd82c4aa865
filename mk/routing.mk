.PHONY: bench-routing bench-pick bench-llama

# TRACE is the path of a trace in Mooncake's format. Without it only the synthetic workloads run.
bench-routing:
	go run ./bench/routing $(if $(TRACE),-trace $(TRACE)) $(BENCH_FLAGS)

bench-pick:
	go test -vet=off ./internal/routing -run '^$$' -bench Request -count 3

bench-llama:
	hack/tools.sh llamacpp routers
	go test -vet=off ./bench/llama -run '^$$' -bench . -benchtime 2x

.PHONY: bench-cost

bench-cost: build
	hack/tools.sh nginx routers
	go run ./bench/cost $(BENCH_FLAGS)

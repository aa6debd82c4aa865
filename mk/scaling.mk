.PHONY: bench-wake bench-day test-planner

bench-wake:
	hack/tools.sh llamacpp
	go test ./bench/wake -run '^$$' -bench . -benchtime 10x

bench-day:
	go run ./bench/day $(BENCH_FLAGS)

test-planner:
	go test ./internal/plan -run Random -timeout 30m -rapid.checks=10000

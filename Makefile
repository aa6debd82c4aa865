export CGO_ENABLED := 0
RECUA_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/recua-tools
export RECUA_TOOLS

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TEST_TOOLS := kubectl llamacpp valkey s3 ray cluster browser prometheus
# The end-to-end packages each start a cluster, so they run one at a time.
UNIT_PACKAGES := ./internal/...

.PHONY: build test test-unit test-e2e test-race test-tools fuzz generate check-generated lint dist bench bench-up bench-scale bench-access soak

build:
	go build -ldflags='-s -w' -o bin/recua ./cmd/recua

test: test-unit test-e2e

test-tools:
	hack/tools.sh $(TEST_TOOLS)

test-unit: test-tools
	go test -vet=off -timeout 20m $(UNIT_PACKAGES)

test-e2e: test-tools
	go test -vet=off -timeout 40m -count 1 -p 1 ./test/...

# The race detector needs a C compiler. The end-to-end tests run a recua that was built with it too.
# That one is linked dynamically, so the image cannot hold it.
test-race: test-tools
	CGO_ENABLED=1 go test -race -vet=off -timeout 30m $(UNIT_PACKAGES)
	CGO_ENABLED=1 go build -race -o bin/recua-race ./cmd/recua
	RECUA_TEST_BINARY=$(CURDIR)/bin/recua-race GORACE=halt_on_error=1 go test -vet=off -timeout 60m -count 1 ./test/e2e -args -host-only

FUZZ_TIME ?= 20s
fuzz:
	hack/fuzz.sh $(FUZZ_TIME)

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=charts/recua/crds
	hack/tighten-crds.sh charts/recua/crds
	go run ./hack/apidoc >docs/api.md

check-generated:
	@before=$$(git status --porcelain; git diff) && $(MAKE) generate && go mod tidy && \
	[ "$$before" = "$$(git status --porcelain; git diff)" ] || { git status --short; echo "generated files were out of date; commit the result"; exit 1; }

lint:
	hack/tools.sh lint
	$(RECUA_TOOLS)/lint/bin/golangci-lint run

dist:
	hack/dist.sh $(VERSION)

bench-up:
	go test -vet=off ./bench/machine -run '^$$' -bench 'Up|FirstToken' -benchtime 5x

bench-scale:
	go test -vet=off ./bench/machine -run '^$$' -bench Scale -benchtime 1x -timeout 30m

bench-access:
	go test -vet=off ./internal/access -run '^$$' -bench . -benchtime 1000000x -count 3

soak:
	go test -vet=off ./bench/machine -run '^$$' -bench Soak -benchtime 1x -timeout 40m

# One after another, since each needs the machine to itself.
bench:
	$(MAKE) -j1 -k bench-cost bench-routing bench-pick bench-llama bench-access bench-up bench-wake bench-day bench-cluster bench-scale bench-weights

-include mk/*.mk

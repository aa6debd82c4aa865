export CGO_ENABLED := 0
RECUA_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/recua-tools
export RECUA_TOOLS

.PHONY: build generate lint

build:
	go build -ldflags='-s -w' -o bin/recua ./cmd/recua

generate:
	go tool controller-gen object crd paths=./api/... output:crd:dir=charts/recua/crds
	hack/tighten-crds.sh charts/recua/crds

lint:
	hack/tools.sh lint
	$(RECUA_TOOLS)/lint/bin/golangci-lint run

-include mk/*.mk

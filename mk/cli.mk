.PHONY: cli-reference

generate: cli-reference

cli-reference:
	go run ./hack/clidoc

IMAGE ?= localhost/recua:dev
IMAGE_ARCH ?= $(shell go env GOARCH)

.PHONY: image bench-cluster

image:
	GOOS=linux GOARCH=$(IMAGE_ARCH) go build -ldflags='-s -w' -o dist/linux-$(IMAGE_ARCH)/recua ./cmd/recua
	go run ./hack/image -binary dist/linux-$(IMAGE_ARCH)/recua -arch $(IMAGE_ARCH) -tag $(IMAGE) -o dist/image.tar

bench-cluster:
	hack/tools.sh cluster
	go test ./bench/cluster -run '^$$' -bench ApplyToReady -benchtime 6x
	go test ./bench/cluster -run '^$$' -bench IdleModels -benchtime 1x -v

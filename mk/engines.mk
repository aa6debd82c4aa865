.PHONY: run test-vllm

# run serves a first model and asks it a question. SOURCE=hf://org/repo names another.
run: build
	@hack/first-model.sh bin/recua $(SOURCE)

test-vllm:
	test/vllm/install.sh $(RECUA_TOOLS)/vllm
	go test -tags vllm -count 1 -timeout 60m -v ./test/vllm

.PHONY: chaos

# make chaos [SEED=7] [ROUNDS=3] [FAULTS=kill-engine,fill-disk] [RUNTIME=host|cluster]
chaos:
	hack/tools.sh cluster llamacpp valkey
	go test ./test/chaos -count=1 -v -timeout=2h -run 'TestChaos/$(RUNTIME)' \
		-args -seed=$(or $(SEED),1) -rounds=$(or $(ROUNDS),1) -faults=$(FAULTS)

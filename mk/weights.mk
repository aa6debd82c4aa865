.PHONY: bench-weights
bench-weights:
	go test -vet=off ./bench/weights -run '^$$' -bench . -benchtime 3x -benchmem

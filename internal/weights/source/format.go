package source

// Format is a way of storing weights.
type Format string

// The formats.
const (
	GGUF        Format = "gguf"
	Safetensors Format = "safetensors"
	// PyTorch is the older pytorch_model.bin layout.
	PyTorch Format = "pytorch"
	// Any, in a list of wanted formats, accepts whatever files the source has.
	Any Format = "any"
)

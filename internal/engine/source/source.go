// Package source names the formats of weights.
package source

import "strings"

// Format is a format of weights.
type Format string

// The formats.
const (
	GGUF        Format = "gguf"
	Safetensors Format = "safetensors"
	PyTorch     Format = "pytorch"
)

// Source is where weights are.
type Source struct{ Path string }

// Parse reads a source.
func Parse(text string) (Source, error) { return Source{text}, nil }

// Format guesses the format from the name.
func (s Source) Format() Format {
	if strings.Contains(strings.ToLower(s.Path), "gguf") {
		return GGUF
	}
	return ""
}

package testkit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// The tiny model's dimensions.
const (
	tinyWidth, tinyHidden, tinyLayers, tinyHeads = 64, 128, 2, 4
	tinyContext                                  = 4096
	// The vocabulary is <unk>, <s> and </s>, then every byte, then the piece for a space.
	tinyFirstByte  = 3
	tinyVocabulary = tinyFirstByte + 256 + 1
)

const tinyTemplate = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"

// TinyGGUF writes a llama model of half a megabyte with random weights, which llama-server serves, and returns its
// path. It has a chat template and one token for each byte. It answers with lower-case letters and never stops by
// itself, so a request gets exactly its max_tokens.
func TinyGGUF(t testing.TB) string {
	t.Helper()
	return writeTemp(t, "tiny.gguf", TinyGGUFBytes())
}

// TinyLoRA writes an adapter for TinyGGUF's model and returns its path. Each seed changes the output differently.
func TinyLoRA(t testing.TB, seed uint64) string {
	t.Helper()
	const rank = 4
	g := newGGUF(seed)
	g.put("general.type", "adapter")
	g.put("adapter.type", "lora")
	g.put("adapter.lora.alpha", float32(rank))
	for layer := range tinyLayers {
		name := fmt.Sprintf("blk.%d.ffn_down.weight", layer)
		g.tensor(name+".lora_a", g.noise(tinyHidden*rank, 0.5), tinyHidden, rank)
		g.tensor(name+".lora_b", g.noise(rank*tinyWidth, 0.5), rank, tinyWidth)
	}
	return writeTemp(t, "lora.gguf", g.bytes())
}

// TinyGGUFBytes returns the content of TinyGGUF's file, which is always the same.
func TinyGGUFBytes() []byte {
	g := newGGUF(0)
	g.put("general.name", "tiny")
	g.put("llama.context_length", uint32(tinyContext))
	g.put("llama.embedding_length", uint32(tinyWidth))
	g.put("llama.feed_forward_length", uint32(tinyHidden))
	g.put("llama.block_count", uint32(tinyLayers))
	g.put("llama.attention.head_count", uint32(tinyHeads))
	g.put("llama.attention.layer_norm_rms_epsilon", float32(1e-5))
	g.tinyTokenizer()

	// The first dimension of every embedding is a large constant. The output weighs it so that letters always win.
	embedding, output := g.noise(tinyWidth*tinyVocabulary, 1), g.noise(tinyWidth*tinyVocabulary, 0.3)
	for token := range tinyVocabulary {
		embedding[token*tinyWidth], output[token*tinyWidth] = 12, -20
		if b := token - tinyFirstByte; b >= 'a' && b <= 'z' {
			output[token*tinyWidth] = 20
		}
	}
	g.tensor("token_embd.weight", embedding, tinyWidth, tinyVocabulary)
	g.tensor("output.weight", output, tinyWidth, tinyVocabulary)
	g.tensor("output_norm.weight", ones(tinyWidth), tinyWidth)
	for layer := range tinyLayers {
		g.tinyLayer(fmt.Sprintf("blk.%d.", layer))
	}
	return g.bytes()
}

func (g *gguf) tinyTokenizer() {
	const normal, unknown, control, oneByte = 1, 2, 3, 6
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, oneByte)
	}
	g.put("tokenizer.ggml.model", "llama")
	g.put("tokenizer.ggml.tokens", append(tokens, "▁"))
	g.put("tokenizer.ggml.token_type", append(kinds, normal))
	g.put("tokenizer.chat_template", tinyTemplate)
}

func (g *gguf) tinyLayer(prefix string) {
	g.tensor(prefix+"attn_norm.weight", ones(tinyWidth), tinyWidth)
	g.tensor(prefix+"ffn_norm.weight", ones(tinyWidth), tinyWidth)
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
		g.tensor(prefix+name+".weight", g.noise(tinyWidth*tinyWidth, 0.1), tinyWidth, tinyWidth)
	}
	g.tensor(prefix+"ffn_gate.weight", g.noise(tinyWidth*tinyHidden, 0.1), tinyWidth, tinyHidden)
	g.tensor(prefix+"ffn_up.weight", g.noise(tinyWidth*tinyHidden, 0.1), tinyWidth, tinyHidden)
	g.tensor(prefix+"ffn_down.weight", g.noise(tinyHidden*tinyWidth, 0.1), tinyHidden, tinyWidth)
}

func ones(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = 1
	}
	return values
}

// gguf builds a file of version 3 whose tensors are all float32.
type gguf struct {
	random               *rand.Rand
	keys, tensors        uint64
	metadata, info, data bytes.Buffer
}

func newGGUF(seed uint64) *gguf {
	g := &gguf{random: rand.New(rand.NewPCG(seed, 1))}
	g.put("general.architecture", "llama")
	return g
}

func (g *gguf) noise(n int, deviation float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(g.random.NormFloat64() * deviation)
	}
	return values
}

func (g *gguf) put(key string, value any) {
	const typeUint32, typeInt32, typeFloat32, typeString, typeArray uint32 = 4, 5, 6, 8, 9
	g.keys++
	switch v := value.(type) {
	case uint32:
		encode(&g.metadata, key, typeUint32, v)
	case float32:
		encode(&g.metadata, key, typeFloat32, v)
	case string:
		encode(&g.metadata, key, typeString, v)
	case []int32:
		encode(&g.metadata, key, typeArray, typeInt32, uint64(len(v)), v)
	case []string:
		encode(&g.metadata, key, typeArray, typeString, uint64(len(v)))
		for _, text := range v {
			encode(&g.metadata, text)
		}
	}
}

func (g *gguf) tensor(name string, values []float32, shape ...uint64) {
	const typeFloat32 uint32 = 0
	g.tensors++
	encode(&g.info, name, uint32(len(shape)), shape, typeFloat32, uint64(g.data.Len()))
	encode(&g.data, values)
	align(&g.data)
}

func (g *gguf) bytes() []byte {
	var file bytes.Buffer
	encode(&file, []byte("GGUF"), uint32(3), g.tensors, g.keys, g.metadata.Bytes(), g.info.Bytes())
	align(&file)
	return append(file.Bytes(), g.data.Bytes()...)
}

func encode(b *bytes.Buffer, values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			encode(b, uint64(len(text)), []byte(text))
		} else if err := binary.Write(b, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func align(b *bytes.Buffer) { b.Write(make([]byte, -b.Len()&31)) }

func writeTemp(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

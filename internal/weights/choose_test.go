package weights

import (
	"slices"
	"strings"
	"testing"

	"recua.dev/recua/internal/weights/source"
)

var (
	gguf    = []source.Format{source.GGUF}
	tensors = []source.Format{source.Safetensors, source.PyTorch}
)

func TestOnlyTheFilesThatTheEngineNeedsAreChosen(t *testing.T) {
	const quants = "README.md m-Q2_K.gguf m-Q4_0.gguf m-Q4_K_M.gguf m-Q8_0.gguf m-f16.gguf imatrix.gguf"
	for name, c := range map[string]struct {
		have       string
		wish       wish
		main, want string
	}{
		"safetensors without their doubles": {
			".gitattributes README.md a.png config.json consolidated.safetensors model-00001-of-00002.safetensors model-00002-of-00002.safetensors " +
				"model.safetensors.index.json onnx/model.onnx onnx/config.json original/consolidated.pth pytorch_model.bin pytorch_model.bin.index.json " +
				"modeling.py tokenizer.model training_args.bin m.gguf",
			wish{formats: tensors}, ".",
			"config.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors model.safetensors.index.json modeling.py tokenizer.model",
		},
		"PyTorch when there is nothing newer": {"config.json flax_model.msgpack pytorch_model.bin tf_model.h5", wish{formats: tensors}, ".", "config.json pytorch_model.bin"},
		"an embedding model's modules": {
			"1_Pooling/config.json 2_Dense/model.safetensors 2_Dense/pytorch_model.bin model.safetensors openvino/m.xml", wish{formats: tensors}, ".",
			"1_Pooling/config.json 2_Dense/model.safetensors model.safetensors",
		},
		"an adapter without its checkpoints": {
			"adapter_config.json adapter_model.safetensors checkpoint-5/adapter_model.safetensors optimizer.pt", wish{formats: tensors}, ".",
			"adapter_config.json adapter_model.safetensors",
		},
		"the one folder with a model": {"m/config.json m/model.safetensors notes.txt", wish{formats: tensors}, "m", "m/config.json m/model.safetensors"},
		"a named variant":             {"config.json consolidated.safetensors model.safetensors", wish{formats: tensors, named: "consolidated.safetensors"}, ".", "config.json consolidated.safetensors"},
		"the usual quantisation":      {quants, wish{formats: gguf}, "m-Q4_K_M.gguf", "m-Q4_K_M.gguf"},
		"quality before small size":   {"m.IQ2_XS.gguf m.Q3_K_M.gguf m.q8_0.gguf", wish{formats: gguf}, "m.q8_0.gguf", "m.q8_0.gguf"},
		"a named quantisation":        {quants + " m-bf16.gguf", wish{formats: anyFormat, quant: "F16"}, "m-f16.gguf", "m-f16.gguf"},
		"all parts of a split file": {
			"Q4_K_M/m-Q4_K_M-00001-of-00002.gguf Q4_K_M/m-Q4_K_M-00002-of-00002.gguf m-Q2_K.gguf", wish{formats: gguf},
			"Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf Q4_K_M/m-Q4_K_M-00002-of-00002.gguf",
		},
		"the model's projector":      {"m-Q4_0.gguf m-Q8_0.gguf mmproj-F16.gguf mmproj-F32.gguf", wish{formats: gguf}, "m-Q4_0.gguf", "m-Q4_0.gguf mmproj-F16.gguf"},
		"no other model's projector": {"gemma-Q4_0.gguf mmproj-F16.gguf qwen-Q4_0.gguf", wish{formats: gguf, named: "qwen-Q4_0.gguf"}, "qwen-Q4_0.gguf", "qwen-Q4_0.gguf"},
		"the preferred format":       {"m.gguf model.safetensors", wish{formats: []source.Format{source.GGUF, source.Safetensors}}, "m.gguf", "m.gguf"},
		"anything for any engine":    {"README.md config.json model.onnx", wish{formats: anyFormat}, ".", "config.json model.onnx"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := choose(slices.Sorted(strings.FieldsSeq(c.have)), c.wish)
			if err != nil || got.main != c.main || strings.Join(got.files, " ") != c.want {
				t.Errorf("got %q with %v, %v; want %q with %s", got.main, got.files, err, c.main, c.want)
			}
		})
	}
}

func TestAChoiceThatCannotBeMadeSaysWhy(t *testing.T) {
	for _, c := range []struct {
		have string
		wish wish
		want string
	}{
		{"model.safetensors", wish{formats: gguf}, "the weights are safetensors, and the engine needs gguf"},
		{"model.onnx", wish{formats: tensors}, "no safetensors or pytorch weights"},
		{"m-Q4_0.gguf", wish{formats: gguf, quant: "Q8_0"}, "no Q8_0 quantisation; name one of m-Q4_0.gguf"},
		{"model.safetensors", wish{formats: anyFormat, quant: "v2"}, "for a revision write @v2"},
		{"m-00001-of-00002.gguf", wish{formats: gguf}, "part m-00002-of-00002.gguf"},
		{"a/model.safetensors b/model.safetensors", wish{formats: tensors}, "add one of a, b"},
	} {
		if _, err := choose(strings.Fields(c.have), c.wish); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.have, err, c.want)
		}
	}
}

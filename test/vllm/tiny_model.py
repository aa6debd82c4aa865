"""Writes DIR/model, a llama with random weights and one token for each letter, and the adapters DIR/lora and DIR/too-wide."""

import json
import string
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

WIDTH = 64
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "


def write_model(folder: Path) -> None:
    vocabulary = {letter: i for i, letter in enumerate(string.ascii_lowercase + " :\n?")}
    letters = Tokenizer(models.BPE(vocabulary, [], unk_token="?"))
    letters.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(tokenizer_object=letters, chat_template=TEMPLATE).save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.2,
        eos_token_id=None,
    )
    LlamaForCausalLM(config).save_pretrained(folder)


def write_adapter(folder: Path, rank: int) -> None:
    folder.mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["down_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    layer = "base_model.model.model.layers.1.mlp.down_proj"
    tensors = {f"{layer}.lora_A.weight": torch.randn(rank, WIDTH), f"{layer}.lora_B.weight": torch.randn(WIDTH, rank)}
    save_file(tensors, folder / "adapter_model.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    out = Path(sys.argv[1])
    write_model(out / "model")
    write_adapter(out / "lora", 4)
    write_adapter(out / "too-wide", 128)

"""Writes two models with random weights and one token for each letter: DIR/model, a llama, and DIR/experts, a mixture.

DIR/lora and DIR/too-wide are adapters of the first. Each model's answer.txt has what transformers answers to QUESTION.
"""

import json
import string
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

WIDTH = 64
QUESTION = "tell me a tale " * 20
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "


def write_model(folder: Path, kind: str, **more: int) -> None:
    vocabulary = {letter: i for i, letter in enumerate(string.ascii_lowercase + " :\n?")}
    letters = Tokenizer(models.BPE(vocabulary, [], unk_token="?"))
    letters.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder)
    config = AutoConfig.for_model(
        kind,
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
        head_dim=16,
        max_position_embeddings=2048,
        initializer_range=0.2,
        eos_token_id=None,
        **more,
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], return_tensors="pt")["input_ids"]
    answer = model.generate(prompt, max_new_tokens=16, do_sample=False)[0, prompt.shape[1] :]
    (folder / "answer.txt").write_text(tokenizer.decode(answer))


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
    write_model(out / "model", "llama")
    write_model(out / "experts", "mixtral", num_local_experts=4)
    write_adapter(out / "lora", 4)
    write_adapter(out / "too-wide", 128)

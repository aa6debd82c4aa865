"""The forward pass: the whole model, run by transformers, greedily, over the keys and values in vLLM's paged cache."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.config import LoRAConfig
from vllm.lora.peft_helper import PEFTHelper

# An adapter is what it adds to each weight.
Adapter = dict[str, torch.Tensor]


def read_adapter(path: str, limits: LoRAConfig) -> Adapter:
    config = PEFTHelper.from_local_dir(path, None)
    config.validate_legal(limits)
    tensors = load_file(Path(path) / "adapter_model.safetensors")
    return {
        name.removeprefix("base_model.model.").replace(".lora_A", ""): config.vllm_lora_scaling_factor
        * (tensors[name.replace("lora_A", "lora_B")] @ a)
        for name, a in tensors.items()
        if "lora_A" in name
    }


@dataclass
class Sequence:
    tokens: list[int]
    blocks: list[int]
    adapter: Adapter


class PlainModel:
    def __init__(self, path: str) -> None:
        self.network = AutoModelForCausalLM.from_pretrained(path)
        # For each layer: block, head, place in the block, and the key followed by the value.
        self.pages: list[torch.Tensor] = []

    @torch.inference_mode()
    def advance(self, sequence: Sequence, computed: int, count: int) -> list[int]:
        """Computes count more tokens. Returns the next one, or none while a chunked prefill is still under way.

        What comes before them is known only through the cache, so a block that is stale or never arrived changes the answer.
        """
        end, block_size = computed + count, self.pages[0].shape[2]
        places = torch.arange(end)
        blocks, offsets = torch.tensor(sequence.blocks)[places // block_size], places % block_size
        past = DynamicCache()
        for layer, page in enumerate(self.pages):
            keys, values = page[blocks[:computed], :, offsets[:computed]].transpose(0, 1)[None].chunk(2, -1)
            past.update(keys, values, layer)

        weights = {name: self.network.get_parameter(name) + change for name, change in sequence.adapter.items()}
        tokens = torch.tensor([sequence.tokens[computed:end]])
        logits = torch.func.functional_call(self.network, weights, (tokens,), {"past_key_values": past}).logits

        for page, layer in zip(self.pages, past.layers):
            states = torch.cat([layer.keys, layer.values], -1)[0, :, computed:]
            page[blocks[computed:], :, offsets[computed:]] = states.transpose(0, 1)
        if end < len(sequence.tokens):
            return []
        sequence.tokens.append(int(logits[0, -1].argmax()))
        return sequence.tokens[-1:]

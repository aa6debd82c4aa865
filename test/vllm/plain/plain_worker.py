"""A worker that runs the whole model with transformers, greedily, and keeps no cache of its own."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM
from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
from vllm.lora.peft_helper import PEFTHelper
from vllm.lora.request import LoRARequest
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheLayerConfig
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

CACHE_BYTES = 16 << 20


@dataclass
class Sequence:
    tokens: list[int]
    adapter: LoRARequest | None


class PlainWorker(WorkerBase):
    def init_device(self) -> None:
        parallel = self.parallel_config
        self.device = torch.device("cpu")
        self.sequences: dict[str, Sequence] = {}
        self.adapters: dict[int, dict[str, torch.Tensor]] = {}
        torch.set_num_threads(1)
        init_distributed_environment(parallel.world_size, self.rank, self.distributed_init_method, self.local_rank, "gloo")
        ensure_model_parallel_initialized(parallel.tensor_parallel_size, parallel.pipeline_parallel_size)

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        self.model = AutoModelForCausalLM.from_pretrained(self.model_config.model)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_kv_cache_layer_configs(self) -> dict[str, KVCacheLayerConfig]:
        spec = AttentionSpec(block_size=self.cache_config.block_size, num_kv_heads=1, head_size=64, dtype=torch.float32)
        return {"layer": FullAttentionManager.layer_config(spec)}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def determine_available_memory(self) -> int:
        return CACHE_BYTES

    def initialize_from_config(self, kv_cache_config: KVCacheConfig) -> None:
        pass

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0, 0)

    def add_lora(self, lora_request: LoRARequest) -> bool:
        config = PEFTHelper.from_local_dir(lora_request.lora_path, None)
        config.validate_legal(self.lora_config)
        tensors = load_file(Path(lora_request.lora_path) / "adapter_model.safetensors")
        self.adapters[lora_request.lora_int_id] = {
            name.removeprefix("base_model.model.").replace(".lora_A", ""): config.vllm_lora_scaling_factor
            * (tensors[name.replace("lora_A", "lora_B")] @ a)
            for name, a in tensors.items()
            if "lora_A" in name
        }
        return True

    def remove_lora(self, lora_id: int) -> bool:
        return self.adapters.pop(lora_id, None) is not None

    def list_loras(self) -> set[int]:
        return set(self.adapters)

    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput:
        for finished in scheduler_output.finished_req_ids:
            self.sequences.pop(finished, None)
        cached = scheduler_output.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens))
        for new in scheduler_output.scheduled_new_reqs:
            self.sequences[new.req_id] = Sequence(list(new.prefill_token_ids), new.lora_request)
            computed[new.req_id] = new.num_computed_tokens
        scheduled = scheduler_output.num_scheduled_tokens
        sampled = [self.step(self.sequences[name], computed[name] + count) for name, count in scheduled.items()]
        return ModelRunnerOutput(req_ids=list(scheduled), sampled_token_ids=sampled)

    def step(self, sequence: Sequence, computed: int) -> list[int]:
        """Returns the next token, or none while a chunked prefill is still under way."""
        if computed < len(sequence.tokens):
            return []
        weights = dict(self.model.named_parameters())
        if sequence.adapter:
            for name, change in self.adapters[sequence.adapter.lora_int_id].items():
                weights[name] = weights[name] + change
        with torch.inference_mode():
            output = torch.func.functional_call(self.model, weights, (torch.tensor([sequence.tokens]),))
        sequence.tokens.append(int(output.logits[0, -1].argmax()))
        return sequence.tokens[-1:]

"""A worker that joins its group and drives vLLM's KV connector as the real one does, and runs plain_model.

Every rank of a group runs the whole model, so none has to send activations to another.
"""

import torch
from plain_model import Adapter, PlainModel, Sequence, read_adapter
from vllm.distributed import ensure_model_parallel_initialized, get_pp_group, get_tp_group, init_distributed_environment
from vllm.distributed.kv_transfer import ensure_kv_transfer_initialized, get_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorHandshakeMetadata
from vllm.lora.request import LoRARequest
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheLayerConfig
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.gpu.kv_connector import get_kv_connector
from vllm.v1.worker.utils import allocate_kv_cache
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

CACHE_BYTES = 32 << 20


class PlainWorker(WorkerBase):
    def init_device(self) -> None:
        parallel = self.parallel_config
        self.device = torch.device("cpu")
        self.sequences: dict[str, Sequence] = {}
        self.adapters: dict[int, Adapter] = {}
        torch.set_num_threads(1)
        init_distributed_environment(parallel.world_size, self.rank, self.distributed_init_method, self.local_rank, "gloo")
        ensure_model_parallel_initialized(parallel.tensor_parallel_size, parallel.pipeline_parallel_size)

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        self.model = PlainModel(self.model_config.model)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def get_kv_cache_layer_configs(self) -> dict[str, KVCacheLayerConfig]:
        config = self.model.network.config
        spec = AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=config.num_key_value_heads,
            head_size=config.head_dim,
            dtype=torch.float32,
        )
        return {f"layers.{i}.attn": FullAttentionManager.layer_config(spec) for i in range(config.num_hidden_layers)}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def determine_available_memory(self) -> int:
        return CACHE_BYTES

    def initialize_from_config(self, kv_cache_config: KVCacheConfig) -> None:
        ensure_kv_transfer_initialized(self.vllm_config, kv_cache_config)
        pages = allocate_kv_cache(kv_cache_config, self.device, self.cache_config.get_resolved_kv_cache_layout())
        self.model.pages = [pages[name] for name in self.get_kv_cache_layer_configs()]
        self.connector = get_kv_connector(self.vllm_config, pages)

    def get_kv_connector_handshake_metadata(self) -> dict[tuple[int, int], KVConnectorHandshakeMetadata]:
        place = (get_pp_group().rank_in_group, get_tp_group().rank_in_group)
        return {place: get_kv_transfer_group().get_handshake_metadata()}

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0, 0)

    def add_lora(self, lora_request: LoRARequest) -> bool:
        self.adapters[lora_request.lora_int_id] = read_adapter(lora_request.lora_path, self.lora_config)
        return True

    def remove_lora(self, lora_id: int) -> bool:
        return self.adapters.pop(lora_id, None) is not None

    def list_loras(self) -> set[int]:
        return set(self.adapters)

    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput | None:
        computed = self.follow(scheduler_output)
        scheduled = scheduler_output.num_scheduled_tokens
        if not scheduled:
            return self.connector.no_forward(scheduler_output)
        self.connector.pre_forward(scheduler_output)
        sampled = [self.model.advance(self.sequences[name], computed[name], count) for name, count in scheduled.items()]
        self.connector.finish_forward()
        transfers = self.connector.post_forward(scheduler_output.finished_req_ids)
        self.output = ModelRunnerOutput(req_ids=list(scheduled), sampled_token_ids=sampled, kv_connector_output=transfers)
        if add_finished_transfers := self.connector.transfer_results_taker():
            add_finished_transfers(self.output)
        return None

    def execute_dummy_batch(self) -> None:
        """A real rank with no request still runs its experts for the others. Here each has them all."""

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput:
        return self.output

    def follow(self, step: SchedulerOutput) -> dict[str, int]:
        """Brings the sequences up to date, and returns how many tokens of each are in the cache."""
        for name in step.finished_req_ids:
            self.sequences.pop(name, None)
        running = step.scheduled_cached_reqs
        computed = dict(zip(running.req_ids, running.num_computed_tokens))
        for name, more in zip(running.req_ids, running.new_block_ids):
            self.sequences[name].blocks += more[0] if more else []
        for new in step.scheduled_new_reqs:
            adapter = self.adapters[new.lora_request.lora_int_id] if new.lora_request else {}
            self.sequences[new.req_id] = Sequence(list(new.prefill_token_ids), list(new.block_ids[0]), adapter)
            computed[new.req_id] = new.num_computed_tokens
        return computed

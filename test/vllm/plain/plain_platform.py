import os
from typing import TYPE_CHECKING

from vllm.platforms.cpu import CpuPlatform

# vllm.config imports the platform, so it cannot be imported with it.
if TYPE_CHECKING:
    from vllm.config import VllmConfig


class PlainPlatform(CpuPlatform):
    # Ray places a rank on each GPU that a node declares, and never touches the device.
    ray_device_key = "GPU"
    device_control_env_var = "CUDA_VISIBLE_DEVICES"

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def get_device_communicator_cls(cls) -> str:
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        from vllm.config import CompilationMode

        vllm_config.parallel_config.worker_cls = "plain_worker.PlainWorker"
        vllm_config.scheduler_config.async_scheduling = False
        vllm_config.compilation_config.mode = CompilationMode.NONE
        os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
        # vLLM would take the number of a rank's GPU for that of a NUMA node, and bind its threads there.
        os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "nobind"

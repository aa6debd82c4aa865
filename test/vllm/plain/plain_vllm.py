"""A vLLM platform plugin that needs no compiled kernel, so that vLLM's own wheel runs on any CPU.

The wheel holds only CUDA kernels. With this folder on PYTHONPATH, the forward pass is done by plain_worker, and all
the rest is vLLM's: arguments, HTTP server, scheduler, prefix cache, KV events, metrics, and the processes of a group.
"""


def platform() -> str:
    return "plain_platform.PlainPlatform"

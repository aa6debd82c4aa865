"""Loads NIXL's libraries as Python starts. Loaded after conda-forge's PyTorch, they crash the process."""

import ctypes
import os
import sysconfig
from pathlib import Path

if "VLLM_NIXL_SIDE_CHANNEL_PORT" in os.environ:
    for library in Path(sysconfig.get_path("platlib")).glob("nixl_cu*/_bindings*.so"):
        ctypes.CDLL(str(library))

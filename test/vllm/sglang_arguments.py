"""Puts command lines through SGLang's own parser and checks, which need no GPU.

Reads a JSON object of names and argument lists, and writes one of the same names and what SGLang objects to.
"""

import contextlib
import io
import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import transformers.image_processing_utils  # noqa: F401  It must find torchvision absent, before the stand-ins exist.
import transformers.processing_utils  # noqa: F401

# SGLang imports torchvision with the settings of its vision models.
for module in ("torchvision", "torchvision.io", "torchvision.transforms", "torchvision.transforms.functional"):
    sys.modules[module] = MagicMock(__spec__=MagicMock())

from sglang.srt.server_args import prepare_server_args  # noqa: E402


def objection(arguments: list[str], key: str) -> str:
    usage = io.StringIO()
    try:
        with contextlib.redirect_stderr(usage):
            settings = prepare_server_args([*arguments, "--device", "cpu"])
        settings.resolve_once()
        settings.check_server_args()
    except SystemExit:
        return usage.getvalue().splitlines()[-1]
    except (AssertionError, ValueError, RuntimeError) as error:
        return repr(error)
    return "" if settings.api_key == key else f"the key is {settings.api_key!r}"


if __name__ == "__main__":
    key, result = sys.argv[1:]
    Path(result).write_text(json.dumps({name: objection(line, key) for name, line in json.load(sys.stdin).items()}))

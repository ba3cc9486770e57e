"""A small GGUF file for the real llama-server."""

import os
import re
import shutil
from pathlib import Path

import pytest

QUICK = ("constrain=true", "context_length=256", "concurrency=1")


def program(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on the PATH; `make test` can install it")
    return shutil.which(name)


@pytest.fixture(scope="module")
def quick_gguf(tmp_path_factory):
    """The name of a model that has one of SmolLM2's layers."""
    from tests.support.gguf_writer import write_gguf

    program("llama-server")
    path = write_gguf("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path_factory.mktemp("gguf") / "quick.gguf", layers=1)
    yield f"llamacpp/{path}"
    path.unlink()


def sockets_in(run):
    """Those at which the run's servers listened."""
    logs = "".join(path.read_text() for path in Path(run).glob("server-*.log"))
    return set(re.findall(r"listening on unix://(\S+)", logs))

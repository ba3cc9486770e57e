"""The optional packages: the error for a missing extra, and the one place that imports transformers."""

import os
import sys
import threading
import traceback
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.plugins import LOADED_VERSIONS

# Hold this while transformers loads weights. It then replaces `tie_weights` and torch's default dtype for the whole
# process, and two loads that overlap leave them replaced: every later model with tied weights would be refused.
LOADING_WEIGHTS = threading.Lock()


def missing_extra(what: str, extra: str) -> BedsideError:
    """The error for something that needs an extra. Bedside is not on PyPI, so the advice never names it alone."""
    return BedsideError(
        f'{what} needs the "{extra}" extra, which is not installed.\n'
        f"In the same environment, run: pip install 'bedside[{extra}] @ git+URL', with the address of Bedside's "
        f"repository in place of URL. In a checkout, run: pip install '.[{extra}]'"
    )


def require_local(what: str, *more: str) -> None:
    """Refuse unless the `local` extra is installed. Nothing is imported, since that takes seconds."""
    if not all(map(find_spec, ("torch", "transformers", *more))):
        raise missing_extra(what, "local")


def require_packages(what: str, *packages: str) -> None:
    """Refuse unless these packages are installed. Their versions go into the record of the run."""
    missing = []
    for package in packages:
        try:
            LOADED_VERSIONS[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            missing.append(package)
    if missing:
        raise BedsideError(
            f"{what} needs {' and '.join(missing)}.\nIn the same environment, run: pip install {' '.join(missing)}"
        )


def advice_on_own_code(error: Exception) -> str | None:
    """What to do if a model's own Python code fails to load, or None if the error is of another kind.

    The error may also come from transformers, where that misses something in a class of the model's.
    """
    has_own_code = any(name.startswith("transformers_modules.") for name in list(sys.modules))
    frames = traceback.extract_tb(error.__traceback__)
    is_in_own_code = any("transformers_modules" in frame.filename for frame in frames)
    if is_in_own_code or (has_own_code and isinstance(error, AttributeError | TypeError)):
        return (
            "Its own code may be written for an older transformers. Serve it from an environment that suits it, "
            "as with vLLM, and give that server's --base-url."
        )
    return None


def import_transformers() -> Any:
    """Import transformers, set to be quiet and to ask the hub for nothing but a model's files."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # Else loading may ask the hub to convert.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")  # Some architectures fetch theirs on first use.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    import transformers

    return transformers

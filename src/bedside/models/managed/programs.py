"""Finding a server's program, on the PATH or in an environment of its own."""

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.files.paths import expand_path
from bedside.models.devices import gpus_elsewhere
from bedside.models.managed.gpus import visible_gpus


@dataclass(frozen=True, kw_only=True)
class Program:
    """A server's command, the variable that may name its environment, and how to install it."""

    command: str
    variable: str
    installation: str

    def find(self, environment: str | None, folder: Path) -> Path | None:
        """The program in the named environment, or else on the PATH or beside this Python."""
        if environment:
            return self._find_in(environment, folder)
        if environment := os.environ.get(self.variable):
            return self._find_in(environment, Path())
        return _which(self.command, *map(Path, os.get_exec_path()), Path(sys.executable).parent)

    def _find_in(self, environment: str, folder: Path) -> Path | None:
        place = folder / expand_path(environment)
        if place.is_file() and os.access(place, os.X_OK):
            return place.absolute()
        roots = [place, *_conda_environments(environment)]
        return _which(self.command, *(root / inner for root in roots for inner in ("bin", "Library/bin", "")))

    def require(self, environment: str | None, folder: Path, model: str) -> Path:
        """As `find`, but a missing program is an error."""
        if found := self.find(environment, folder):
            return found
        if named := environment or os.environ.get(self.variable):
            setting = "server_env=" if environment else self.variable
            raise BedsideError(
                f"{model} needs the program {self.command}, and there is none in {named}. No request was sent.\n"
                f"Give {setting} the folder of its environment, the name of a conda environment, or the program itself."
            )
        raise BedsideError(
            f"{model} needs the program {self.command}, which is not on the PATH. No request was sent.\n"
            f"{self.installation} Then name its place with server_env=FOLDER, or in the variable {self.variable}."
        )


VLLM = Program(
    command="vllm",
    variable="BEDSIDE_VLLM_ENV",
    installation="Install it in an environment of its own: python -m venv FOLDER && FOLDER/bin/pip install vllm.",
)
LLAMA_SERVER = Program(
    command="llama-server",
    variable="BEDSIDE_LLAMACPP_ENV",
    installation="Install llama.cpp, as with: conda create -p FOLDER -c conda-forge llama.cpp.",
)


def can_run_vllm() -> bool:
    """Whether vLLM is installed, and the run will have a GPU."""
    return bool(VLLM.find(None, Path()) and (gpus_elsewhere.get() or visible_gpus().count))


def _which(command: str, *folders: Path) -> Path | None:
    found = shutil.which(command, path=os.pathsep.join(map(str, folders)))
    return Path(found).absolute() if found else None


def _conda_environments(name: str) -> list[Path]:
    """The folders of the environments by this name that conda and mamba have recorded."""
    with suppress(OSError):
        recorded = expand_path("~/.conda/environments.txt").read_text(errors="replace").splitlines()
        return [path for path in map(Path, recorded) if path.name == name]
    return []

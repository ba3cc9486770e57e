"""`api_key_command`: a program that prints a key or a token."""

import json
import math
import shutil
import subprocess
import tempfile
from base64 import urlsafe_b64decode
from collections.abc import Sequence
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.models.remote.credentials.login import Login, Token

_TIMEOUT_SECONDS = 120
_LONGEST_TOKEN = 32_768


def expiry_of(token: str) -> float:
    """When a JSON Web Token, such as Microsoft Entra's, expires. Infinity for any other text."""
    try:
        _, claims, _ = token.split(".")
        expires = float(json.loads(urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return math.inf
    return expires if math.isfinite(expires) else math.inf


class KeyCommand(Login):
    """Runs the command without a shell. Its words and its output may hold secrets, so no error quotes them."""

    advice = "Check what api_key_command prints, and that its account may use this model."
    # Most tokens do not say when they expire.
    longest_use = 300

    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._command = command
        self._folder = folder

    def token(self, was_refused: bool) -> Token:
        value = self._output().decode("utf-8-sig", "replace").strip().removeprefix("Bearer ")
        is_one_word = value.isascii() and value.isprintable() and not set(value) & set(' "{')
        if not (value and is_one_word and len(value) <= _LONGEST_TOKEN):
            printed = "more than a key" if value else "nothing"
            raise BedsideError(f"Its api_key_command printed {printed}. Have it print the key alone, without quotes.")
        return Token(value=value, expires=expiry_of(value))

    def _output(self) -> bytes:
        program, *arguments = self._command
        if Path(program).name == program:
            program = shutil.which(program) or program  # On Windows, `az` is az.cmd.
        # Not a pipe, which an agent that the command leaves running would hold open. The file has no name.
        with tempfile.TemporaryFile() as output:
            try:
                status = subprocess.call(
                    [program, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.DEVNULL,
                    cwd=self._folder,
                    timeout=_TIMEOUT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise BedsideError(
                    f"Its api_key_command did not end within {_TIMEOUT_SECONDS} seconds. "
                    "Sign in first, so that it asks nothing."
                ) from None
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or "it holds a character that no command has"
                raise BedsideError(
                    f"Its api_key_command cannot be run ({reason}). Check the program's name; it runs without a shell."
                ) from None
            if status:
                raise BedsideError(f"Its api_key_command ended with status {status}. Run it yourself to see why.")
            output.seek(0)
            return output.read(2 * _LONGEST_TOKEN)

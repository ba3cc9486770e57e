"""Loopback stand-ins for the clouds' token services, and the replies of their APIs."""

import json
import sys
import time
from base64 import urlsafe_b64encode
from pathlib import Path

from tests.support.scripted import Http


def converse(*content, stop="end_turn", **usage):
    blocks = [{"text": block} if isinstance(block, str) else block for block in content]
    counts = {"inputTokens": 100, "outputTokens": 10} | usage
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": stop,
        "usage": counts | {"totalTokens": sum(counts.values())},
        "metrics": {"latencyMs": 1},
    }


def aws_error(status, name, message):
    return Http(status, {"message": message}, {"x-amzn-ErrorType": f"{name}:http://internal.amazon.com/coral/"})


def jwt(seconds):
    """An unsigned JSON Web Token that expires in so many seconds."""
    claims = json.dumps({"exp": time.time() + seconds}).encode()
    return f"eyJhbGciOiJub25lIn0.{urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


def printing(*outputs):
    """A command that prints the next of these each time that it is run, and fails when none is left."""
    Path("outputs.json").write_text(json.dumps(outputs))
    Path("runs.txt").write_text("")
    Path("print_next.py").write_text(
        "import json\n"
        "runs = len(open('runs.txt').read())\n"
        "open('runs.txt', 'a').write('x')\n"
        "print(json.load(open('outputs.json'))[runs])\n"
    )
    return [sys.executable, "-IS", "print_next.py"]


def times_run():
    return len(Path("runs.txt").read_text())


def all_text_in(folder):
    return "".join(path.read_text(errors="replace") for path in Path(folder).rglob("*") if path.is_file())


def google_login(monkeypatch, token_url):
    """Give google-auth a service account whose tokens come from a loopback server."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "ward", "client_email": "tests@ward.example"}
    account |= {"private_key": key.decode(), "token_uri": token_url}
    Path("account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "ward-billing")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(Path("account.json").resolve()))

"""A stand-in for the `vllm` command, since the real one needs a GPU.

It answers with the word after "say:", and writes what happens to it into vllm.jsonl.
It turns requests away in vLLM's words.
"""

import json
import os
import re
import signal
import socketserver
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

TOOL_CALL = {"id": "call-1", "type": "function", "function": {"name": "order", "arguments": "{}"}}
NEEDS_PARSER = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
NEEDS_TEMPLATE = (
    "As of transformers v4.44, default chat template is no longer allowed, so you must provide a chat template"
)


def install(folder="vllm-env", gpus=1, gibibytes=80):
    """Makes an environment with the stand-in, and with an nvidia-smi that lists some GPUs. Returns its bin folder."""
    programs = Path(folder, "bin").absolute()
    programs.mkdir(parents=True, exist_ok=True)
    listing = "".join(f"echo 'GPU-{number}abc, {gibibytes * 1024}'\n" for number in range(gpus))
    for name, script in {"vllm": f'exec "{sys.executable}" -IS "{__file__}" "$@"', "nvidia-smi": listing}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    return programs


def weights(folder, template="{{ messages }}", gibibytes=16, **config):
    """Writes the files of a model that Bedside reads, and returns its name."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = {
        "config.json": {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 4096} | config,
        "tokenizer_config.json": {"chat_template": template} if template else {},
        "model.safetensors.index.json": {"metadata": {"total_size": gibibytes << 30}},
    }
    for name, content in files.items():
        Path(folder, name).write_text(json.dumps(content))
    return f"vllm/{folder}"


def events(kind=None):
    lines = Path("vllm.jsonl").read_text().splitlines() if Path("vllm.jsonl").exists() else []
    return [event for event in map(json.loads, lines) if kind in (None, event["event"])]


def value_of(flag, arguments):
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def _note(event, **fields):
    with Path("vllm.jsonl").open("a") as file:
        file.write(json.dumps({"event": event, "model": value_of("--served-model-name", sys.argv), **fields}) + "\n")


def _length(body):
    return len(body.get("prompt") or json.dumps(body["messages"])) // 4


def _completion(body, context):
    said = re.findall(r"\[say:(\w+)\]", json.dumps(body))
    if said == ["crash"]:
        os._exit(1)
    if body.get("tools") and "--enable-auto-tool-choice" not in sys.argv:
        return 400, {"error": {"message": NEEDS_PARSER}}
    if "messages" in body and Path(sys.argv[2], "tokenizer_config.json").read_text() == "{}":
        return 400, {"error": {"message": NEEDS_TEMPLATE}}
    tokens = _length(body)
    if tokens + (body.get("max_tokens") or 0) > context:
        return 400, {"error": {"message": f"This model's maximum context length is {context} tokens."}}
    text = said[-1] if said else "OK"
    message = {"content": text, "tool_calls": [TOOL_CALL] if body.get("tools") else []}
    choice = {"message": message, "text": text, "finish_reason": "stop"}
    return 200, {
        "model": body["model"],
        "choices": [choice],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 1},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        context = int(value_of("--max-model-len", sys.argv) or 4096)
        if self.path.startswith("/v1") and self.headers["authorization"] != f"Bearer {os.environ['VLLM_API_KEY']}":
            return 401, {"error": "Unauthorized"}
        if self.path.endswith("completions"):
            _note("request", body=body)
            return _completion(body, context)
        if self.path == "/tokenize":
            return 200, {"tokens": [0] * _length(body), "count": _length(body), "max_model_len": context}
        listed = {"id": value_of("--served-model-name", sys.argv), "owned_by": "vllm", "max_model_len": context}
        return 200, {"data": [listed]}

    def do_POST(self):
        status, body = self._answer()
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class _Server(socketserver.ThreadingUnixStreamServer):
    request_queue_size = 2048


def main():
    socket = Path(value_of("--uds", sys.argv))
    _note("start", arguments=sys.argv[1:], variables=dict(os.environ), mode=socket.parent.stat().st_mode & 0o777)
    if failure := os.environ.get("STAND_IN_FAILURE"):
        print("INFO If you run out of memory, ask for less.", failure, sep="\n")
        print("RuntimeError: Engine core initialization failed. See root cause above.")
        sys.exit(1)
    signal.signal(signal.SIGTERM, lambda *_: (_note("stop"), os._exit(0)))
    _Server(str(socket), _Handler).serve_forever()


if __name__ == "__main__":
    main()

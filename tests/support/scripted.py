"""A loopback server that gives scripted replies and keeps what it was sent."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()


@dataclass
class Http:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    time: float
    attempt: int
    content: bytes = b""

    @property
    def last(self):
        return self.body["messages"][-1]["content"]


def chat(content, finish="stop", usage=None, logprobs=None, **fields):
    choice = {"message": {"role": "assistant", "content": content, **fields}, "finish_reason": finish}
    counts = {"prompt_tokens": 100, "completion_tokens": 10} if usage is None else usage
    return {"model": "scripted", "choices": [choice | {"logprobs": logprobs}], "usage": counts}


def error(status, /, message="", headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def said(seen):
    return re.findall(r"\[say:(\w+)\]", json.dumps(seen.body))[-1]


def echo(seen):
    return chat(said(seen))


def answer(seen):
    """As `echo`, and "OK" to a prompt that names no word, such as the harmless one that tests a server."""
    return echo(seen) if "[say:" in seen.last else chat("OK")


def in_turn(*replies):
    """For each distinct request: these replies, and then the right one."""
    return lambda seen: replies[seen.attempt] if seen.attempt < len(replies) else echo(seen)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if (fact := owner.facts.get(self.path.partition("?")[0].rpartition("/")[2])) is not None:
            owner.asked.append(self.path)
            self._send(fact)
            return
        with owner.lock:
            attempt = owner.attempts[content] = owner.attempts.get(content, -1) + 1
            body = {} if "urlencoded" in headers.get("content-type", "") else json.loads(content or "{}")
            owner.seen.append(seen := Seen(self.path, headers, body, time.time(), attempt, content))
            owner.in_flight += 1
            owner.peak = max(owner.peak, owner.in_flight)
        reply = owner.script(seen) if callable(owner.script) else owner.script
        with owner.lock:
            owner.in_flight -= 1
        self._send(reply)

    do_GET = do_CONNECT = do_POST

    def _send(self, reply):
        if reply is DROP:
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Http) else Http(200, reply)
        body = reply.body
        body = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client that leaves early is part of many tests."""


class ScriptedServer:
    def __init__(self, script=None, tls=None, software="other", **facts):
        """`facts` are what it says of itself, by the route's last word. Requests for those are kept in `asked`."""
        listing = {"data": [{"id": "m", "owned_by": software}]}
        self.facts = {"models": listing, "props": {}, "show": {}, "tags": {}, **facts}
        self.asked = []
        self.script = echo if script is None else script
        self.seen, self.attempts, self.lock = [], {}, threading.Lock()
        self.in_flight = self.peak = 0
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.address = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}"
        self.url = f"{self.address}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

"""The guards, over plain HTTP."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bedside import BedsideError, serve
from bedside.viewer.pages import PAGES
from tests.viewer.client import Client

ROUTES = [*PAGES, "assets/viewer.js", "assets/base.css", "nowhere"]
QUERY = "run=study/triage&other=1:study/always-urgent"


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_needs_the_token_or_its_cookie(viewer, route):
    name = viewer.cookie.partition("=")[0]
    for target, headers in (
        (f"/{route}?{QUERY}", {}),
        (f"{viewer.prefix}{route}?{QUERY}", {}),
        (f"/{route}?{QUERY}&token={viewer.token[:-1]}", {}),
        (f"/{route}?{QUERY}&token=%C3%A9", {}),
        (f"{viewer.prefix}{route}?{QUERY}", {"Cookie": f"{name}={viewer.token}"}),
        # Without the prefix, the cookie alone is of no use.
        (f"/{route}?{QUERY}", {"Cookie": viewer.cookie}),
        (f"/abc/{route}?{QUERY}", {"Cookie": viewer.cookie}),
    ):
        refused = viewer.ask(target, **headers)
        assert (refused.status, refused.headers["Set-Cookie"]) == (403, None)
        assert not any(secret in refused.html for secret in ("triage", viewer.prefix, viewer.token))
    for target in (f"/{route}", f"/abc/{route}"):
        admitted = viewer.ask(f"{target}?{QUERY}&token={viewer.token}")
        assert admitted.status == (404 if route in ("nowhere", "review") else 200)
        assert viewer.token not in admitted.html + admitted.headers["Set-Cookie"]
        assert {"HttpOnly", "SameSite=Strict"} <= set(admitted.headers["Set-Cookie"].split("; "))
    for answer in (refused, admitted):
        assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]
        names = ("Cache-Control", "Referrer-Policy", "X-Content-Type-Options")
        assert [answer.headers[name] for name in names] == ["no-store", "no-referrer", "nosniff"]


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"Host": "localhost:8001"}, 200),
        ("GET", {"Host": "[::1]:8001"}, 200),
        ("GET", {"Host": "127.0.0.1:8001", "Origin": "http://127.0.0.1:8001"}, 200),
        ("GET", {"Host": "other.example"}, 403),
        ("GET", {"Host": "localhost.other.example"}, 403),
        ("GET", {"Host": "127.0.0.1:8001", "Origin": "http://127.0.0.1:8002"}, 403),
        ("GET", {"Origin": "https://other.example"}, 403),
        ("GET", {"Origin": "null"}, 403),
        ("POST", {}, 403),
        ("POST", {"Origin": "null", "Sec_Fetch_Site": "same-site"}, 403),
        ("POST", {"Origin": "null", "Sec_Fetch_Site": "same-origin"}, 405),
    ],
)
def test_host_and_origin_are_checked_and_a_tunnel_may_end_at_any_port(viewer, method, headers, status):
    assert viewer.ask(f"/?token={viewer.token}", method, **headers).status == status


def test_nothing_outside_the_folder_is_served(runs, view):
    outside = shutil.copytree(runs / "study/always-urgent", Path("outside").absolute())
    inside = {"manifest": "manifest.json", "part": "1-triage", "journal": "1-triage/journal-0.jsonl"}
    inside["tallies"] = "1-triage/tallies-corrected.jsonl"
    for name, path in inside.items():
        link = shutil.copytree(outside, Path("runs", name)) / path
        shutil.rmtree(link) if link.is_dir() else link.unlink()
        link.symlink_to(outside / path)
    Path("runs/whole").symlink_to(outside)
    viewer = view()
    listed = viewer.page().text
    assert (listed.count("is a link that leads out"), "whole" in listed) == (len(inside), False)
    for name in (*inside, "whole", "../outside", outside):
        answer = viewer.page("cases", run=name)
        assert (answer.status, "chest pain" in answer.html) == (422 if name in inside else 404, False)
    for route in ("assets/../templates/base.html", "assets/..%2Faccess.py", "part/manifest.json"):
        assert viewer.page(route).status == 404


def test_a_run_that_cannot_be_read_spoils_nothing_else(runs, view):
    def spoil(name, change):
        path = shutil.copytree(runs / "study/always-urgent", Path("runs", name)) / "manifest.json"
        change(manifest := json.loads(path.read_text()))
        path.write_text(json.dumps(manifest))

    spoil("sound", lambda _: None)
    spoil("newer", lambda manifest: manifest.update(format=99))
    spoil("modelless", lambda manifest: manifest["parts"][0].update(models={}))
    spoil("uninvoked", lambda manifest: manifest.update(invocations=[]))
    spoil("sizeless", lambda manifest: manifest["parts"][0].update(data={}))
    spoil("unruly", lambda manifest: manifest["parts"][0].update(rules="../x"))
    spoil("torn", lambda _: None)
    with Path("runs/torn/1-triage/tallies-corrected.jsonl").open("a") as file:
        file.write("{torn\n")
    viewer = view()
    listed = viewer.page().text
    assert listed.count("Cannot be read") == 5
    assert all(words in listed for words in ("Upgrade Bedside", "Accuracy (%) 33.33"))
    assert (viewer.page("scores", run="torn").status, viewer.page("compare", run="sound").status) == (200, 200)


@pytest.mark.parametrize(
    "query",
    [
        {"part": 9},
        {"part": "x"},
        {"page": -1},
        {"page": "9" * 30},
        {"metric": "luck"},
        {"show": "best"},
        {"order": "x"},
        {"breakdown": "a=b"},
        {"rules": "paper"},
    ],
    ids=str,
)
def test_an_address_that_names_nothing_is_not_found(viewer, query):
    answer = viewer.page("cases", run="study/triage", **query)
    assert (answer.status, "damaged" in answer.text) == (404, False)


def test_bad_arguments_are_refused_with_a_remedy(runs):
    with pytest.raises(BedsideError, match=r"runs does not exist\. Name a run's folder"):
        serve()
    with pytest.raises(BedsideError, match="not a number from 0 to 65535"):
        serve(runs, port=70_000)
    with serve(runs) as first, pytest.raises(BedsideError, match=r"cannot be used: .* Give another --port"):
        serve(runs, port=Client(first.url).port)


def test_closing_frees_the_port_and_each_viewer_has_its_own_token(runs):
    with serve(runs / "interview") as first:
        old = Client(first.url)
        assert first.url.startswith("http://127.0.0.1:")
        assert old.token not in repr(first)
        assert "1 run in" in old.page().text
    first.close()
    with serve(runs, port=old.port) as second:
        assert (old.page().status, Client(second.url).page().status) == (403, 200)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_prints_its_address_logs_nothing_and_ends_cleanly(runs, ending):
    command = [sys.executable, "-m", "bedside", "serve", runs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            viewer = Client(process.stdout.readline().strip())
            assert viewer.page("cases", run="study/triage", q="prescription").cases[0] == "c2"
            with socket.create_connection(("127.0.0.1", viewer.port)) as garbled:
                garbled.sendall(b"GET /?q=prescription please HTTP/1.1\r\n\r\n")
                assert b" 400 " in garbled.recv(100)
        finally:
            process.send_signal(ending)
        out, errors = process.communicate()
    assert (process.returncode, out, len(errors.splitlines())) == (0, "", 1)

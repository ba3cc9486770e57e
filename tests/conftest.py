import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from bedside.cli import commands
from tests.support.browser import browser, page  # noqa: F401
from tests.support.no_cloud import switch_off_cloud_credentials
from tests.support.scripted import ScriptedServer

pytest_plugins = ["tests.support.speed"]

# Not a fixture, so that it also holds while test files are imported, and for fixtures of a wider scope.
switch_off_cloud_credentials()

ROOT = Path(__file__).parents[1]

TRIAGE = """
name = "triage"
data = "notes.csv"
id = "id"
prompt = "{{ note }}\\nIs this urgent or routine?"
reference = "label"
answer = "label"
labels = ["urgent", "routine"]
"""


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(autouse=True)
def _own_world(tmp_path, monkeypatch, closed_port):
    """No test sees the user's settings, or can download a data set from outside."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("BEDSIDE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BEDSIDE_DATA_MIRROR", f"http://127.0.0.1:{closed_port}")


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("bedside.models.remote.pacing._FIRST_WAIT", 0.001)
    monkeypatch.setattr("bedside.models.remote.pacing._LONGEST_BACKOFF", 0.002)


@pytest.fixture
def triage():
    """Writes triage.toml and its notes. A model that repeats the word in [say:WORD] misses every fifth case."""

    def write(cases=10, extra="", filler=""):
        with Path("notes.csv").open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file)
            rows.writerow(["id", "note", "label", "sex", "person"])
            for index in range(cases):
                label, said = (("urgent", "routine")[(index + slip) % 2] for slip in (0, index % 5 == 4))
                note = f"Confidential finding number {index} [say:{said}]{filler}"
                rows.writerow([f"c{index}", note, label, "fm"[index % 3 == 0], f"p{index // 5}"])
        Path("triage.toml").write_text(TRIAGE + extra)
        return "triage.toml"

    return write


@pytest.fixture
def serve():
    servers = []

    def start(script=None, **options):
        servers.append(ScriptedServer(script, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def mock_llm():
    """The fast mock with seeded faults, in a process of its own. Returns its address."""
    processes = []

    def start(*flags):
        command = [sys.executable, ROOT / "tests/support/mock_llm.py", "--echo", r"\[say:(\w+)\]", *flags]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return f"http://127.0.0.1:{processes[-1].stdout.readline().strip()}"

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def cli():
    def call(*arguments):
        return CliRunner().invoke(commands, [str(argument) for argument in arguments], catch_exceptions=False)

    return call


@pytest.fixture
def exported():
    def rows(run):
        import bedside

        return [json.loads(line) for line in bedside.export(run, out="export.jsonl").read_bytes().splitlines()]

    return rows


@pytest.fixture(scope="session")
def open_data():
    folder = Path(os.environ.get("BEDSIDE_TEST_DATA", ROOT.parent / "shared/data/open"))
    if not folder.is_dir():
        pytest.skip("needs the published data sets and their authors' outputs; set BEDSIDE_TEST_DATA")
    return folder

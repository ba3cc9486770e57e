"""The guide to labels that change, run as a reader would."""

import shlex
import shutil
from pathlib import Path

import bedside
from tests.support.scripted import chat
from tests.test_docs import ROOT, blocks

PAGE = "guide/labels.md"
SIGNS = {
    "cardiology": ("chest", "pulse", "murmur", "Fainted", "palpit"),
    "neurology": ("staring", "tremor", "Migr", "feet"),
}


def clinic(seen):
    return chat(next((name for name, signs in SIGNS.items() if any(map(seen.last.count, signs))), "dermatology"))


def test_the_guide_works_as_written(serve, cli, caplog):
    shutil.copytree(ROOT / "examples/labels", ".", dirs_exist_ok=True)
    assert blocks(PAGE, "csv") == [Path("corrections.csv").read_text()]
    server, doubtful = serve(clinic), []
    for command in "".join(blocks(PAGE, "sh")).replace("http://127.0.0.1:8080/v1", server.url).splitlines():
        program, *arguments = shlex.split(command)
        if program == "cat":
            added, _, data = map(Path, arguments)
            data.write_text(data.read_text() + added.read_text())
            continue
        assert cli(*arguments).exit_code == 0, command
        if arguments[0] == "doubtful":
            doubtful = [label.id for label in bedside.doubtful("runs/first", "runs/second")]
    assert (len(server.seen), doubtful) == (2 * 14, ["r04", "r09"])
    assert blocks(PAGE, "text")[0].strip() in caplog.messages
    (comparison,) = bedside.compare("runs/first", "runs/second")
    assert (comparison.n, comparison.metrics["accuracy"].first, comparison.metrics["accuracy"].second) == (14, 100, 100)

"""The package as a user gets it, outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ""})


def succeed(*command):
    done = call(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(*arguments):
    succeed(sys.executable, "-m", "venv", "env")
    succeed("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *arguments)


def lend_our_packages():
    """In place of installing torch once more. The checkout itself stays out of reach."""
    (packages,) = Path("env/lib").glob("python*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    assert "env/lib" in succeed("env/bin/python", "-c", "import bedside; print(bedside.__file__)")


def test_the_wheel_works_without_torch_and_runs_the_demo_with_it():
    succeed(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    install(*Path("dist").glob("*.whl"))
    assert "torch" not in succeed("env/bin/pip", "list")
    assert "accuracy" in succeed("env/bin/bedside", "run", "demo", "--model", "baseline/majority", "--out", "run")
    succeed("env/bin/bedside", "export", "run", "--out", "cases.parquet")
    refused = call("env/bin/bedside", "run", "demo", "--model", "hf/any/model")
    assert (refused.returncode, "bedside[local]" in refused.stderr) == (2, True)

    lend_our_packages()
    shown = succeed("env/bin/bedside", "demo", "--out", "demo")
    assert all(words in shown for words in ("SmolLM2", "Majority baseline", "only shows that the pipeline works"))
    results = json.loads(succeed("env/bin/bedside", "show", "demo/model", "--json"))["results"]
    assert [result["n"] for result in results] == [result["cases"] for result in results]
    assert all(result["usage"]["candidate"]["output_tokens"] > 0 for result in results)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_a_git_address_has_every_file_of_the_package():
    install("--no-deps", f"git+{ROOT.as_uri()}")
    (packages,) = Path("env/lib").glob("python*/site-packages")
    committed = succeed("git", "-C", ROOT / "src", "ls-tree", "-r", "--name-only", "HEAD").splitlines()
    assert "bedside/__init__.py" in committed
    assert [name for name in committed if not (packages / name).is_file()] == []

    lend_our_packages()
    assert "accuracy" in succeed("env/bin/bedside", "run", "demo", "--model", "baseline/majority", "--out", "run")
    succeed("env/bin/bedside", "board", "run", "--out", "site")
    assert Path("site/assets/tables.js").is_file()

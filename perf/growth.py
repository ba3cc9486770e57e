"""How CPU time, memory and disk grow when a job has ten times the turns, labels, codes, fields, criteria or questions.

To measure another version of Bedside, put its source on PYTHONPATH.
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import growth_jobs as jobs
from harness_job import BEDSIDE, bytes_in, measure

# Each job with its usual size.
JOBS = {
    "chat": (partial(jobs.conversation, solve=jobs.CHAT), 30),
    "prompt": (partial(jobs.conversation, solve=jobs.PROMPT), 30),
    "label": (jobs.labels, 100),
    "labels": (partial(jobs.labels, kind="labels"), 100),
    "label-replies": (partial(jobs.labels, kind="labels", replies=1000), 100),
    "codes": (jobs.codes, 1000),
    "fields": (jobs.records, 20),
    "criteria": (jobs.criteria, 12),
    "questions": (jobs.interviews, 10),
    "chatbot": (jobs.chatbots, 5),
}
STEPS = ("run", "resume", "show", "compare", "report", "jsonl", "inspect", "page")
# It prints the page of the first case.
_PAGE = """
import bedside, urllib.request
with bedside.serve("runs") as viewer:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    site, _, token = viewer.url.partition("?")
    print(opener.open(f"{site}case?run=a&case=1&{token}").read().decode())
"""


def size_of(path):
    return bytes_in(path) if path.is_dir() else path.stat().st_size


def costs(job, size, folder, steps):
    """Each step's cost, with the bytes that it wrote."""
    folder.mkdir()
    first, *second = ([*BEDSIDE, *arguments] for arguments in job(folder, size))
    yield "run", measure([*first, "--out", "runs/a"], folder), size_of(folder / "runs/a")
    if "compare" in steps and second:
        measure([*second[0], "--out", "runs/b"], folder)
    elif "compare" in steps:
        shutil.copytree(folder / "runs/a", folder / "runs/b")
    commands = {
        "resume": ([*first, "--out", "runs/a"], None),
        "show": ([*BEDSIDE, "show", "runs/a"], None),
        "compare": ([*BEDSIDE, "compare", "runs/a", "runs/b"], None),
        "report": ([*BEDSIDE, "report", "runs/a", "--out", "report"], None),
        "jsonl": ([*BEDSIDE, "export", "runs/a", "--out", "cases.jsonl"], "cases.jsonl"),
        "inspect": ([*BEDSIDE, "export", "runs/a", "--format", "inspect", "--out", "log.json"], "log.json"),
        "page": ([sys.executable, "-c", _PAGE], "stdout.txt"),
    }
    for step, (command, written) in commands.items():
        if step in steps:
            yield step, measure(command, folder), written and size_of(folder / written)


def both(small, large, digits=0):
    return f"{small:,.{digits}f} → {large:,.{digits}f} ({large / small:.1f} ×)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"any of: {', '.join(JOBS)}")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    given = parser.parse_args()
    if unknown := set(given.jobs) - JOBS.keys():
        parser.error(f"there is no job {', '.join(sorted(unknown))}")
    print("| Job | Step | CPU s | Peak MB | kB written |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = given.keep or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name in given.jobs:
            job, usual = JOBS[name]
            # The two sizes take turns, step by step, since a machine's speed drifts.
            sizes = (costs(job, size, root / f"{name}-{size}", given.steps) for size in (usual, 10 * usual))
            for (step, small, few), (_, large, many) in zip(*sizes, strict=True):
                cells = f"{name}, {usual:,} → {10 * usual:,}", step, both(small.cpu, large.cpu, 1)
                written = both(few / 1000, many / 1000) if few else ""
                print(
                    "|",
                    " | ".join([*cells, f"{small.megabytes:.0f} → {large.megabytes:.0f}", written]),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main()

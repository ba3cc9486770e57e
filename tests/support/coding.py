"""Small folders of coded notes, all model-written."""

import json
from functools import cache
from pathlib import Path

from bedside.benchmarks.clinibench.icd.codes import short_code
from bedside.benchmarks.clinibench.icd.mapping import mapper_for
from bedside.benchmarks.clinibench.icd.tables import table_of

TRAIN = [
    ("t1", "p1", "2150-01-01", "fever cough sputum crackles", ["J189", "I10"]),
    ("t2", "p2", "2150-01-01", "orthopnoea oedema irregular pulse", ["I509", "I4891"]),
    ("t3", "p3", "2150-01-01", "dysuria fever flank pain", ["N390", "I10", "Q211"]),
    ("t4", "p9", "2151-06-01", "fever cough sputum again later", ["J189"]),
    ("t5", "p9", "2149-06-01", "cough earlier visit", ["J189", "I10"]),
    ("t6", "p6", "2150-01-01", "headache only", ["I10"]),
]
TEST = [
    ("a", "p9", "2150-06-01", "fever cough sputum again", ["J181", "I10"]),
    ("b", "p8", "2150-06-01", "oedema and irregular pulse tonight", ["I5023", "I4891", "Z998"]),
    ("c", "p7", "2150-06-01", "dysuria", ["N390"]),
    ("d", "p5", "2150-06-01", "nothing that the others have", ["B20"]),
]


def write_rows(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def write_partition(folder="hosp-10", train=TRAIN, test=TEST, prefix=""):
    for split, rows in {"train": train, "dev": train, "test": test}.items():
        keys = ("id", "patient", "charttime", "text", "codes")
        write_rows(f"{folder}/{split}.jsonl", [dict(zip(keys, (prefix + r[0], *r[1:]), strict=True)) for r in rows])
    return folder


def values(result):
    return {name: estimate.value for name, estimate in result.metrics.items()}


@cache
def mapper_of_every_category(version):
    return mapper_for("terms", version, [short_code(code, version) for code in table_of(version).titles])

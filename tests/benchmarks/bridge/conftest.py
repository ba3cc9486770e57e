import json
from pathlib import Path

import pytest

from tests.support.bridge import row


@pytest.fixture
def write():
    def to_file(path, rows):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps(rows, ensure_ascii=False, indent=1), encoding="utf-8")
        return path

    return to_file


@pytest.fixture
def data(write):
    """Three tasks. A model that repeats what stands in [[...]] misses one case of MedNLI's four."""
    said = ("neutral", "entailment", "neutral", "neutral")
    golds = ("neutral", "entailment", "contradiction", "neutral")
    tasks = {
        "MedNLI": [
            row(i, f"relation: {gold}", input=f"Secret pair {i}\r\n[[relation: {answer}]]")
            for i, (gold, answer) in enumerate(zip(golds, said, strict=True))
        ],
        "IMCS-V2-NER": [
            row(i, (gold := f"entity: {word}, type: symptom;"), input=f"患者 [[{gold}]]", language="zh")
            for i, word in enumerate(["咳嗽", "发热"])
        ],
        "icliniq-10k": [row("a", "doctor: Rest, and drink water.", input="I have a cold. [[doctor: Rest.]]")],
    }
    for name, rows in tasks.items():
        training = row(99, rows[0]["output"], split="train", input="Training row")
        write(f"data/{name}.SFT.json", [training, *rows])
        examples = [row(50 + i, rows[0]["output"], split="train", input=f"Example {i}") for i in range(5)]
        write(f"data/example/{name}.example.json", examples)
    return "data"

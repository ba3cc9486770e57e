"""HealthBench's published files. Each is a set of its own, so that a run downloads only the one that it reads."""

from pathlib import Path
from typing import Any

from bedside.catalog.published import OpenSet

_ADDRESS = "https://openaipublic.blob.core.windows.net/simple-evals/"
_CREDIT = "HealthBench: Rahul K. Arora and others at OpenAI, with the physicians who wrote it (arXiv 2505.08775)."


def _published(task: str, description: str, file: str, sha256: str, **others: Any) -> OpenSet:
    keys: dict[str, Any] = {
        "name": task.replace("/", "-"),
        "file": Path(__file__),
        "description": description,
        "licence": "MIT",
        "credit": _CREDIT,
        "address": f"{_ADDRESS}healthbench/",
        "files": {file: sha256},
        "tasks": [{"name": task}],
    }
    return OpenSet(**keys | others)


FULL = _published(
    "healthbench",
    "5,000 conversations about health, each with criteria that physicians wrote.",
    "2025-05-07-06-14-12_oss_eval.jsonl",
    "e99dd3c6372c10d6fcc5e385c5fae69d0dd40392dae56836ef9493ae324ecd2f",
)
HARD = _published(
    "healthbench/hard",
    "The 1,000 conversations of HealthBench that models found hardest.",
    "hard_2025-05-08-21-00-10.jsonl",
    "b0320430e5cd974e746585594c1dd10b5a3fc2aff9c72b26106c2c4a069d74e9",
)
CONSENSUS = _published(
    "healthbench/consensus",
    "3,671 conversations of HealthBench, with only the criteria on which several physicians agreed.",
    "consensus_2025-05-09-20-00-46.jsonl",
    "fabe37553327238928b05357d8b309737b5d426d6dee432a3376da618d0969d6",
)
PROFESSIONAL = _published(
    "healthbench/professional",
    "525 requests that clinicians made of an assistant, each with criteria that physicians wrote.",
    "assets.zip",
    "a5286ead1f03d178c7f7b134a5ac16944998428303012f0921814701e0f3995e",
    address=f"{_ADDRESS}healthbench_professional/",
    credit="HealthBench Professional: OpenAI, with the physicians who wrote it.",
)
LABELS = _published(
    "judges/healthbench",
    "29,511 answers, each with physicians' verdicts on one criterion of HealthBench.",
    "2025-05-07-06-14-12_oss_meta_eval.jsonl",
    "6a343ed3fcb6f28353c2c6c157ae30ddf2db874c947b27ba474ad54da9c5dbac",
)

"""Rows in BRIDGE's layout, and the conformance set: model-written answers with what BRIDGE's own code made of them."""

import json
import re
from functools import cache
from pathlib import Path

from bedside.benchmarks.bridge.scorer import as_labels, parser_for, scorer_for
from bedside.benchmarks.bridge.table import table, task_key

INSTRUCTION = "Judge the text.\nUse this format. DO NOT GIVE ANY EXPLANATION:\ncue: value"


def row(case_id, output, **fields):
    return {"language": "en", "id": case_id, "split": "test", "instruction": INSTRUCTION, "output": output} | fields


def marked(messages):
    return re.findall(r"\[\[(.*?)\]\]", messages[-1]["content"])[-1]


@cache
def conformance():
    """Each file's rows are [id, style, gold or references, answer, BRIDGE's parse of the gold, and of the answer]."""
    path = Path(__file__).parents[1] / "benchmarks/bridge/conformance.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def spec_of(task, *, cot=False, language="en"):
    card = table()[task_key(task)]
    return {"format": card.format, "repairs": card.repairs, "cot": cot, "language": language, "bertscore": False}


def scored(task, rules, gold, pred, **spec_changes):
    """The score of one answer, in a file whose only gold is this one."""
    spec = spec_of(task, **spec_changes)
    parser = parser_for(spec, rules)
    spec["universe"] = {rules: as_labels(parser.gold(gold)) if parser.form.group == "classification" else ()}
    return scorer_for(spec, rules).score({"pred": pred}, gold)


def write_result_tree(root, answer=lambda gold, pred: pred):
    for file in conformance():
        rows = []
        for case_id, _, gold, pred, *_ in file["rows"]:
            several = {"output_list": gold} if isinstance(gold, list) else {}
            gold = gold[0] if several else gold
            rows.append(row(case_id, gold, language=file["language"], pred=answer(gold, pred), **several))
        path = Path(root, file["task"], "model-written", f"{file['task']}-{file['mode']}-greedy-42.result.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rows))
    return root

"""A judge of facts whose verdicts a test can work out: sentences are facts, and words are matched as they stand."""

import json
import re

_OPPOSITES = {"left": "right", "right": "left"}


def _words(text):
    return set(re.findall(r"\w+", text.lower()))


def _sentences(text):
    return [each.strip() for each in re.split(r"(?<=\.)\s|\n", text) if each.strip()]


def _find(item, text):
    """The line that has all of the item's longer words, and whether it has them only with the other side."""
    wanted = {word for word in _words(item) if len(word) > 3 or word.isdigit()} - {"takes", "cough", "headaches"}
    for words, is_opposite in ((wanted, False), ({_OPPOSITES.get(word, word) for word in wanted}, True)):
        if line := next((line for line in text.splitlines() if words <= _words(line)), None):
            return line, is_opposite
    return "", False


class FactJudge:
    """A model as a function. `calls` has each call's kind and material. A sentence with "must" is a critical fact."""

    __name__ = "fact-judge"

    def __init__(self):
        self.calls = []

    def count(self, kind):
        return sum(each == kind for each, _ in self.calls)

    def __call__(self, messages):
        system, material = messages[0]["content"], json.loads(messages[1]["content"])
        items = json.loads(messages[-1]["content"])
        if len(messages) > 2:
            kind = "support" if "source" in material else "coverage"
        elif '"facts"' in system or '"claims"' in system:
            kind = "facts" if '"facts"' in system else "claims"
        else:
            kind = "rating"
        self.calls.append((kind, material))
        reply = getattr(self, kind)(material, items)
        return reply if isinstance(reply, str) else json.dumps(reply)

    def facts(self, material, _):
        (text,) = material.values()
        return {"facts": [{"fact": each, "critical": "must" in each} for each in _sentences(text)]}

    def claims(self, material, _):
        return {"claims": _sentences(material["answer"])}

    def coverage(self, material, items):
        return self._verdicts(items, material["answer"], "present", "omitted")

    def support(self, material, items):
        return self._verdicts(items, material["source"], "supported", "absent")

    def rating(self, material, _):
        return dict.fromkeys(("fluency", "relevance", "completeness", "medical_correctness"), 3)

    def _verdicts(self, items, text, found, lacking):
        verdicts = {}
        for number, item in items.items():
            line, is_opposite = _find(item, text)
            verdict = "contradicted" if is_opposite else found if line else lacking
            verdicts[number] = {"reason": "By its words.", "quote": line, "verdict": verdict}
        return verdicts

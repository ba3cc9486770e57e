"""Small Python tasks for tests."""

import asyncio
import re
from pathlib import Path

import bedside
from bedside import Case, Metric, Score, Task
from bedside.core.calls import Slot
from bedside.models.config import Config
from bedside.models.registry import find_model

SLOT = Slot("1", "answer", 0, 0)

# Three turns a case, each of which the mock answers with the word after "say:".
INTERVIEW = """
from bedside import Case, Metric, Score, Task

class Interview(Task):
    name = "interview"
    metrics = {"accuracy": Metric.mean("correct")}

    def cases(self):
        for index in range(CASES):
            yield Case(id=index, input=f"Patient {index}", reference=f"w{index}x2" if index % 5 else "other")

    async def solve(self, case, models):
        chat = models.candidate.chat(system="Take a history, one question at a time, and then conclude.")
        for turn in range(3):
            chat.say(f"{case.input}, turn {turn} [say:w{case.id}x{turn}]")
            reply = await chat.reply()
        return reply.text

    def score(self, result, reference):
        return Score(answer=result or None, tally={"correct": result == reference})
"""


def interview(cases):
    Path("interview.py").write_text(INTERVIEW.replace("CASES", str(cases)))
    return "interview.py"


class Asking(Task):
    """Runs `work(models)` for each case, and keeps what it returns in `results`."""

    name = "asking"
    access = "open"
    metrics = {"answered": Metric.mean("answered")}

    def __init__(self, work, cases=1, **attributes):
        self.work, self.count, self.results = work, cases, []
        vars(self).update(attributes)

    def cases(self):
        return [Case(id=str(index), input=None, reference="any") for index in range(self.count)]

    async def solve(self, case, models):
        self.results.append(result := await self.work(models))
        return result

    def score(self, result, reference):
        return Score(answer=bool(result) or None, tally={"answered": bool(result)})


def ask(server, prompt="[say:urgent]", *, model="openai/m", settings=None, **request):
    """One call through a whole run. Returns the reply."""
    task = Asking(lambda models: models.candidate.ask(prompt, **request))
    address = server if isinstance(server, str) else server.address
    run = bedside.run(task, model, base_url=address, out=f"run{len(list(Path().glob('run*')))}", **settings or {})
    assert task.results, run.stopped or run.results[0].notes
    return task.results[0]


def complete(name, requests, **settings):
    """Requests straight to a model, all at once."""

    async def all_of_them():
        model = find_model(name, settings, Config())
        try:
            return await asyncio.gather(*(model.complete(request, SLOT) for request in requests))
        finally:
            await model.close()

    return asyncio.run(all_of_them())


def repeat_marker(messages):
    return re.findall(r"\[say:(\w+)\]", messages[-1]["content"])[-1]


def everything_in(folder):
    return "".join(path.read_text(errors="replace") for path in Path(folder).rglob("*") if path.is_file())

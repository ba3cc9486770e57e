"""The jobs of growth.py. Each writes its files for a size, and gives the arguments of a run that makes two systems."""

import csv
import json
import random
import string
from itertools import accumulate

# The models are functions, so that all the time is Bedside's. The second system differs from the first now and then.
MODELS = """
import json, zlib

def mark(messages):
    return zlib.crc32(messages[-1]["content"][-200:].encode()) + len(messages)

def talk(messages):
    return f"I see. Since when have you had trouble number {mark(messages)}, and does anything make it better?"

def doctor(messages):
    if "Final" in messages[-1]["content"][-400:] or len(messages) > 2 * QUESTIONS:
        return "Final Diagnosis: Appendicitis\\nTreatment: Antibiotics"
    return f"I need more.\\nAction: Ask\\nAction Input: {talk(messages)}"

def select(messages):
    return json.dumps({"sentences": [mark(messages) % 30 + 1]})

def judge(messages):
    return json.dumps({"1": {"reason": "It says so.", "verdict": "met" if mark(messages) % 3 else "not met"}})
"""
CONVERSATION = """
from bedside import Case, Metric, Score, Task

class Rounds(Task):
    name = "rounds"
    metrics = {"accuracy": Metric.mean("correct")}

    def cases(self):
        return [Case(id=str(case), input=f"Patient {case}", reference="home") for case in range(4)]

    async def solve(self, case, models):
        results = (" ".join(f"test{test}={hash((int(case.id), turn, test)) % 9973}" for test in range(40))
                   for turn in range(TURNS))
        SOLVE
        return "home"

    def score(self, result, reference):
        return Score(answer=result, tally={"correct": result == reference})
"""
CHAT = """chat = models.candidate.chat(user=case.input)
        for result in results:
            await chat.reply()
            chat.say(result)"""
PROMPT = """history = case.input
        for turn, result in enumerate(results):
            reply = await models.candidate.ask(f"Step {turn}.\\n{history}\\nWhat next?", step=f"turn-{turn}")
            history += f"\\n{reply.text}\\n{result}"
"""


def _sheet(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _task(folder, rows, keys):
    _sheet(folder / "cases.csv", [{"id": case, "note": f"Note {case}.", **row} for case, row in enumerate(rows)])
    (folder / "task.toml").write_text(f'data = "cases.csv"\nid = "id"\nprompt = "{{{{ note }}}}"\n{keys}')


def _scored(folder, outputs_of):
    """Write the predictions of two systems, of which each is right on about six items in ten."""
    for system in "ab":
        outputs = outputs_of(random.Random(system))
        _sheet(folder / f"{system}.csv", [{"id": case, "output": output} for case, output in enumerate(outputs)])
    return [["score", "task.toml", "--predictions", f"{system}.csv", "--model", system] for system in "ab"]


def _run(folder, task, model, *more, questions=0):
    (folder / "models.py").write_text(MODELS.replace("QUESTIONS", str(questions)))
    return [["run", task, "--model", f"models.py:{model}", *more]]


def _words(chance, count):
    return ["acute " + "".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def labels(folder, size, *, kind="label", replies=5):
    names = _words(random.Random(0), size)
    wanted = [names[case % size] for case in range(replies)]
    keys = f'reference = "label"\nanswer = "{kind}"\nlabels = {json.dumps(names)}'
    _task(folder, [{"label": label} for label in wanted], keys)
    return _scored(folder, lambda r: [f"I think this is {n if r.random() < 0.6 else r.choice(names)}." for n in wanted])


def codes(folder, size):
    """2,000 notes with about twelve codes each. A few codes are common, and most are rare."""
    chance = random.Random(0)
    names = [f"{letter}{number // 10:02d}.{number % 10}" for letter in "ABCDEFGHIJ" for number in range(1000)]
    names = chance.sample(names, size)
    weights = list(accumulate(1 / rank for rank in range(1, size + 1)))
    wanted = [sorted({*chance.choices(names, cum_weights=weights, k=8), *names[case::2000]}) for case in range(2000)]
    _task(folder, [{"codes": "; ".join(each)} for each in wanted], 'reference = "codes"\nanswer = "codes"')

    def given(chance, code):
        return code if chance.random() < 0.6 else chance.choices(names, cum_weights=weights)[0]

    return _scored(folder, lambda chance: [json.dumps([given(chance, code) for code in each]) for each in wanted])


def records(folder, size):
    """200 records, whose fields are labels and numbers in turn."""
    kinds = {"label": ["present", "absent", "unclear"], "number": ["3", "12.5", "40"]}
    fields = {f"item_{number}": list(kinds)[number % 2] for number in range(size)}
    keys = 'answer = "record"\n'
    for name, kind in fields.items():
        keys += f'[fields.{name}]\nanswer = "{kind}"\nreference = "{name}"\n'
        keys += f"labels = {json.dumps(kinds[kind])}\n" if kind == "label" else ""
    chance = random.Random(0)
    rows = [{name: chance.choice(kinds[kind]) for name, kind in fields.items()} for _ in range(200)]
    _task(folder, rows, keys)

    def reply(chance, case, row):
        given = {name: row[name] if chance.random() < 0.6 else chance.choice(kinds[fields[name]]) for name in row}
        return json.dumps(given) if case % 4 else "\n".join(f"{name}: {value}" for name, value in given.items())

    return _scored(folder, lambda chance: [reply(chance, case, row) for case, row in enumerate(rows)])


def criteria(folder, size):
    """40 answers, each with its own criteria on five axes."""
    chance = random.Random(0)
    cells = (
        "\n".join(f"Mentions {word} (+{at % 9 + 1}) [axis: a{at % 5}]" for at, word in enumerate(_words(chance, size)))
        for _ in range(40)
    )
    _task(folder, [{"criteria": cell} for cell in cells], 'criteria = "criteria"')
    return _run(folder, "task.toml", "talk", "judge=models.py:judge")


def interviews(folder, size):
    """20 patients of the ward, whose doctor asks every question that it may."""
    chance = random.Random(0)
    histories = ("Fever and belly pain. " + " ".join(f"I had {w}." for w in _words(chance, 30)) for _ in range(20))
    patients = ({"id": f"p{at}", "pathology": "appendicitis", "history": text} for at, text in enumerate(histories))
    (folder / "patients.jsonl").write_text("".join(json.dumps(patient) + "\n" for patient in patients))
    options = "--data", "patients.jsonl", "patient=models.py:select", f"max_questions={size}"
    return _run(folder, "cdm", "doctor", *options, questions=size)


def chatbots(folder, size):
    """40 conversations of a chatbot with a patient who speaks, judged by one criterion."""
    rows = [{"persona": f"You are patient {case}.", "criteria": "Asks about medicines (+5)"} for case in range(40)]
    _task(folder, rows, f'persona = "persona"\ncriteria = "criteria"\nturns = {size}')
    return _run(folder, "task.toml", "talk", "patient=models.py:talk", "judge=models.py:judge")


def conversation(folder, size, *, solve):
    """Four cases of a Python task, in which each turn brings some 500 characters of results."""
    (folder / "task.py").write_text(CONVERSATION.replace("TURNS", str(size)).replace("SOLVE", solve))
    return _run(folder, "task.py", "talk")

"""Ten times the turns take ten times the space, and every call still reads back as it was sent."""

import json
import re
import zipfile
from functools import partial
from pathlib import Path

import pytest

import bedside
from bedside.runner.shards import merge_shards
from bedside.store.run import open_run
from bedside.store.stored_case import stored_exchanges
from bedside.store.texts import LOST_TEXT
from tests.support.conversations import CONVERSATIONS, chat, countdown, finding, one_prompt, talker, two_roles
from tests.support.scripted import echo
from tests.support.tasks import Asking

MANUAL = Path(__file__).parents[2] / "docs/reference/run-format.md"

each_conversation = pytest.mark.parametrize("conversation", CONVERSATIONS)


def hold(conversation, turns, out="run", cases=1):
    """Run it, and return the role and the text of each message of each call that reached the model."""
    sent = []

    def model(messages):
        sent.append(said(messages))
        return talker(messages)

    task = Asking(partial(conversation, turns=turns), cases, roles=("patient",))
    assert bedside.run(task, model, patient=model, out=out, concurrency=1, progress=False).complete
    return sent


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


def journal(run="run"):
    return next(Path(run).glob("*/journal-0.jsonl"))


def stored(run="run"):
    with open_run(Path(run)).parts()[0].records(texts=True) as records:
        return [records.messages(call) for case in records.cases() for call in records.calls_of(case)]


def sizes(run):
    """The bytes of its journal, of its exports, and of the text on the page of its case."""
    measured = {"journal": journal(run).stat().st_size}
    for format in ("jsonl", "csv"):
        measured[format] = bedside.export(run, format=format, out=f"{run}.{format}").stat().st_size
    with zipfile.ZipFile(bedside.export(run, format="inspect", out=f"{run}.eval")) as log:
        measured["inspect"] = sum(file.file_size for file in log.infolist())
    with open_run(Path(run)).parts()[0].records(texts=True) as records:
        exchanges = stored_exchanges(records, records.case(0, 0))
    measured["page"] = sum(len(p.text) for each in exchanges for message in each.messages for p in message.passages)
    return measured


@each_conversation
def test_ten_times_the_turns_take_ten_times_the_space(conversation):
    hold(conversation, 20, "short")
    hold(conversation, 200, "long")
    short, long = sizes("short"), sizes("long")
    faster = {name for name in short if long[name] > 11.5 * short[name]}
    # Inspect can share whole messages only.
    assert faster == ({"inspect"} if conversation.__name__ in ("one_prompt", "summarising") else set())


@each_conversation
def test_the_journal_and_the_export_have_every_call_as_it_was_sent(conversation, exported):
    sent = hold(conversation, 40, cases=2)
    assert list(map(said, stored())) == sent
    (program,) = (code for code in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S) if "pieces" in code)
    exec(program, names := {})
    rows = exported("run")
    assert [messages for row in rows for messages in names["messages_of"](row["calls"])] == stored()
    assert ["messages" in call for call in rows[0]["calls"] if call["role"] == "candidate"][:13] == [True] * 12 + [
        False
    ]


@pytest.mark.parametrize("conversation", [chat, two_roles, one_prompt])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_journal_that_was_cut_off_resumes_with_the_calls_that_it_lacks(conversation, share):
    sent, whole = hold(conversation, 40), journal().read_bytes()
    journal().write_bytes(kept := whole[: int(share * len(whole))])
    answered = kept[: kept.rfind(b"\n")].count(b'{"type":"call"')
    assert hold(conversation, 40) == sent[answered:]
    assert list(map(said, stored())) == sent
    assert journal().stat().st_size < 2 * len(whole)


@pytest.mark.parametrize("conversation", [countdown, one_prompt])
def test_shards_that_both_have_a_case_read_the_same_before_and_after_they_are_merged(conversation):
    sent = hold(conversation, 30)
    lines = journal().read_bytes().splitlines(keepends=True)
    journal().write_bytes(b"".join(lines[: len(lines) // 2]))
    hold(conversation, 30)
    later = journal().read_bytes().splitlines(keepends=True)[len(lines) // 2 :]
    journal().write_bytes(b"".join(later))
    journal().with_name("journal-1.jsonl").write_bytes(b"".join(lines))
    assert list(map(said, stored())) == sent
    merge_shards(journal().parent)
    assert list(map(said, stored())) == sent


@pytest.mark.parametrize(("conversation", "kind"), [(chat, "conversation"), (one_prompt, "text")])
def test_a_damaged_line_loses_only_what_came_before_it_and_says_so(conversation, kind):
    hold(conversation, 30)
    lines = journal().read_text().splitlines()
    place = [place for place, line in enumerate(lines) if json.loads(line)["type"] == kind and "pieces" in line][10]
    lines[place] = lines[place][:30]
    journal().write_text("\n".join([*lines, ""]))
    read = "".join(message["content"] for message in stored()[-1])
    assert LOST_TEXT in read
    assert [turn for turn in range(20, 29) if finding(turn)[10:-10] not in read] == []


VISITS = """
from pathlib import Path
from bedside import Case, Metric, Score, Task

class Visits(Task):
    name, access, metrics = "visits", "open", {"accuracy": Metric.mean("right")}

    def cases(self):
        complaints = Path("complaints.txt").read_text().split()
        return [Case(id=str(row), input=complaint, reference="ok") for row, complaint in enumerate(complaints)]

    async def solve(self, case, models):
        chat = models.candidate.chat(user=f"{case.input} [say:ok]")
        for turn in range(15):
            reply = await chat.reply()
            chat.say(f"Day {turn} of the {case.input}, which is no better and no worse than before. [say:ok]")
        return reply.text

    def score(self, result, reference):
        return Score(answer=result, tally={"right": result == reference})
"""


def visits(complaints):
    Path("visits.py").write_text(VISITS)
    Path("complaints.txt").write_text(complaints)
    return "visits.py"


def sent_to(server):
    return sorted(said(seen.body["messages"]) for seen in server.seen)


def test_an_edit_of_the_data_keeps_the_conversations_of_the_cases_that_it_renumbers(serve):
    server = serve(echo)
    bedside.run(visits("cough rash"), "openai/m", base_url=server.url, out="run")
    assert bedside.run(visits("fever cough rash"), "openai/m", base_url=server.url, out="run").complete
    assert (len(server.seen), sorted(map(said, stored()))) == (45, sent_to(server))


def test_a_study_stores_the_conversations_that_it_reuses(serve):
    server = serve(echo)
    parts = "[parts.few]\nlimit = 1\n[parts.all]\n"
    Path("study.toml").write_text(f'models = ["openai/m"]\ntasks = ["{visits("cough rash")}"]\n{parts}')
    study = bedside.study("study.toml", base_url=server.url, progress=False)
    assert (len(server.seen), sorted(map(said, stored(study.path / "all/m")))) == (30, sent_to(server))
    assert journal(study.path / "all/m").read_text().count('"conversation":') == 24

"""The two questions of the rubric: whether an answer has a fact, and whether the source supports a claim."""

from collections.abc import Sequence

from bedside.core.blocks import Mark
from bedside.core.items import Item
from bedside.scoring.judging.facts.quotations import Source
from bedside.scoring.judging.findings import JudgedItem
from bedside.scoring.judging.panel import Panel
from bedside.scoring.judging.questions import ItemQuestion

PRESENT, OMITTED = "present", "omitted"
SUPPORTED, ABSENT = "supported", "absent"
CONTRADICTED = "contradicted"

_CONTRADICTS = dict.fromkeys(("contradiction", "contradicts"), CONTRADICTED)

COVERAGE = ItemQuestion(
    name="fact",
    instructions=(
        "You are a senior physician who checks a clinical text, `answer`, for facts. Each item is one fact. Say "
        "whether a clinician who read only `answer` would learn it. Go by meaning: synonyms, brand names, "
        "abbreviations and clinical shorthand all count. Do not ask whether the fact is true, and do not fill gaps "
        "from your own knowledge. If there is a `question`, it only shows what `answer` responds to. In a fact, "
        "words before a colon may only name its topic."
    ),
    for_raters="Does the answer have this fact?",
    verdicts={
        PRESENT: "the answer states the fact or plainly implies it",
        CONTRADICTED: "the answer says something that cannot be true if the fact is, such as another dose or side",
        OMITTED: "the answer is silent on it, or leaves out a part that matters",
    },
    marks={
        PRESENT: Mark("good", "Present"),
        CONTRADICTED: Mark("bad", "Contradicted"),
        OMITTED: Mark("absent", "Omitted"),
    },
    synonyms={
        **dict.fromkeys(("entailed", "entailment", "covered", "included", "stated"), PRESENT),
        **dict.fromkeys(("absent", "missing", "lacking", "neutral", "not present", "not mentioned"), OMITTED),
        **_CONTRADICTS,
    },
)

SUPPORT = ItemQuestion(
    name="claim",
    instructions=(
        "You are a senior physician who checks a clinical note against its `source`. Each item is one claim from the "
        "note. Say whether the source supports it. Synonyms, clinical shorthand and what any clinician would infer "
        "from the source all count as support. That a claim is usual or likely does not. Mind who is meant, "
        "negation, side, dose and time. A question that nobody answered supports nothing. Where a speaker corrects "
        "something, the correction holds."
    ),
    for_raters="Does the source support this claim?",
    verdicts={
        SUPPORTED: "the source bears out all of the claim",
        CONTRADICTED: "the source says something that cannot be true if the claim is",
        ABSENT: "the source does not say it, or bears out only a part",
    },
    marks={
        SUPPORTED: Mark("good", "Supported"),
        CONTRADICTED: Mark("bad", "Contradicted"),
        ABSENT: Mark("part", "Unsupported"),
    },
    synonyms={
        **dict.fromkeys(("entailed", "entailment"), SUPPORTED),
        **dict.fromkeys(("unsupported", "not supported", "partly supported", "partially supported"), ABSENT),
        **dict.fromkeys(("neutral", "not mentioned", "not found", "not addressed"), ABSENT),
        **_CONTRADICTS,
    },
    quotation=(
        'the words of the source that decide it, copied exactly, or "" if there are none. Put ... between separate '
        "passages. A claim counts as supported only if these words are found in the source"
    ),
)


async def check_facts(panel: Panel, answer: str, facts: Sequence[Item], *, question: str = "") -> list[JudgedItem]:
    """The facts, each with the verdicts on whether the answer has it."""
    if not answer.strip():
        return panel.unasked(COVERAGE, facts, OMITTED, "The answer is empty.")
    material = {"question": question, "answer": answer} if question else {"answer": answer}
    return await panel.judge(COVERAGE, material, facts)


async def check_claims(panel: Panel, source: str, claims: Sequence[Item]) -> tuple[list[JudgedItem], list[str]]:
    """The claims with their verdicts, and the texts of those that a judge called supported with no true quotation.

    Such a verdict becomes `ABSENT`.
    """
    judged = await panel.judge(SUPPORT, {"source": source}, claims)
    searched, unquoted = Source(source), dict[str, None]()
    for claim in judged:
        for said in claim["by"].values():
            if said["verdict"] == SUPPORTED and not searched.has(said.get("quote", ""), claim["text"]):
                said["verdict"] = ABSENT
                unquoted[claim["text"]] = None
    return judged, list(unquoted)

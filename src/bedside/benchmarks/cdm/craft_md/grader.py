"""CRAFT-MD's grader of free answers: one call picks out the diagnosis, and another compares it with the reference."""

from bedside.benchmarks.cdm.craft_md.forms import Grade
from bedside.core.roles import Role
from bedside.files.prompts import Prompts

GRADER = "grader"


def verdict_in(reply: str) -> bool | None:
    """The verdict as the original reads it: "yes" anywhere in the reply comes before "no" anywhere in it."""
    if "yes" in reply.lower():
        return True
    return False if "no" in reply.lower() else None


async def grade(grader: Role, prompts: Prompts, answer: str, reference: str, step: str) -> Grade:
    if not answer.strip():
        return {"diagnosis": "none", "right": False}
    extracted = await grader.ask(prompts("grader.extract", answer=answer), step=f"extract-{step}", temperature=0.0)
    if not (diagnosis := extracted.text.strip().lower()):
        return {"diagnosis": "", "right": None}
    question = prompts("grader.compare", reference=reference.lower(), diagnosis=diagnosis)
    compared = await grader.ask(question, step=f"compare-{step}", temperature=0.0)
    return {"diagnosis": diagnosis, "right": verdict_in(compared.text)}

"""The demo: bundled cases through a small real model, beside the majority baseline."""

from dataclasses import dataclass

from bedside.api.running import PathLike, as_path, run
from bedside.models.given import MAJORITY
from bedside.runs.results import Run

DEMO_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True, kw_only=True)
class Demo:
    model: Run
    baseline: Run


def demo(*, out: PathLike | None = None, progress: bool = True) -> Demo:
    """Run the demo, or resume it. Its two runs go under `out`, or under runs/."""
    folders = (as_path(out) / "model", as_path(out) / "majority") if out else (None, None)
    return Demo(
        model=run("demo", DEMO_MODEL, out=folders[0], progress=progress, mode="few-shot", constrain=True),
        baseline=run("demo", MAJORITY, out=folders[1], progress=False),
    )

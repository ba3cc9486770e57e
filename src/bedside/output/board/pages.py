"""The pages of the leaderboard: which there are, and which results each shows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bedside.catalog.registry import built_in_benchmarks
from bedside.catalog.tasks import installed_pages
from bedside.core.benchmark import BoardPage, BoardSection
from bedside.files.text import read_toml
from bedside.output.board.rows import Drawn
from bedside.output.board.summary import Aggregate
from bedside.output.board.tables import section

OVERVIEW, OTHER_TASKS = "index", "tasks"


class DrawnPage(BoardPage):
    """A page that is more than a section for each task. Its `scripts` draw what `draw` gives them."""

    def shows(self, result: Aggregate) -> bool:
        return result.task in self.tasks

    def draw(self, results: Sequence[Aggregate], published: Path | None) -> Drawn | None:
        """The page's data, or None if it has nothing to show. `published` is what `--published` names."""
        raise NotImplementedError


def read_pages(path: Path, glossary: Path | None) -> list[BoardPage]:
    """The pages in a TOML file. A page's `columns` hold for each of its tasks that names none."""
    pages = []
    for name, keys in read_toml(path).items():
        columns = keys.pop("columns", ())
        common = {"columns": columns, "glossary": glossary}
        tasks = {task: BoardSection(**(common | own)) for task, own in keys.pop("tasks").items()}
        scripts = [path.parent / script for script in keys.pop("scripts", ())]
        pages.append(BoardPage(name=name, tasks=tasks, scripts=scripts, **keys))
    return pages


def pages_for(task_names: Iterable[str]) -> list[BoardPage]:
    """The built-in pages, and those of the installed benchmarks that have these tasks."""
    pages = [page for benchmark in built_in_benchmarks() for page in benchmark.pages()]
    for page in installed_pages(task_names):
        if page.name not in (OVERVIEW, OTHER_TASKS, *(each.name for each in pages)):
            pages.append(page)
    return pages


def notice_for(task: str) -> str | None:
    """What must be said wherever the task's scores are shown."""
    return next((page.notice for page in pages_for([task]) if task in page.tasks), None)


def draw_sections(page: BoardPage, results: Sequence[Aggregate]) -> Drawn | None:
    """A page with a section for each of its tasks that has results. None if no task has any."""
    sections = []
    for task, layout in page.tasks.items():
        if own := [result for result in results if result.task == task]:
            sections.append(section(task, own, layout))
    if not sections:
        return None
    drawn: Drawn = {"id": page.name, "title": page.title, "about": page.about}
    if page.notice:
        drawn["notice"] = page.notice
    if page.link:
        drawn["link"] = page.link
    return drawn | {"sections": sections}


def draw_pages(pages: Sequence[BoardPage], results: Sequence[Aggregate], published: Path | None) -> Iterator[Drawn]:
    """The data of each page that has something to show, and last a page for the results that none of them shows."""
    for page in pages:
        own, rest = [], []
        for result in results:
            is_shown = page.shows(result) if isinstance(page, DrawnPage) else result.task in page.tasks
            if is_shown:
                own.append(result)
            else:
                rest.append(result)
        drawn = page.draw(own, published) if isinstance(page, DrawnPage) else draw_sections(page, own)
        if drawn:
            yield drawn
        results = rest
    others = BoardPage(
        name=OTHER_TASKS,
        title="Other tasks",
        about="Your own tasks, and the open data sets.",
        tasks={task: BoardSection() for task in sorted({result.task for result in results})},
    )
    if drawn := draw_sections(others, results):
        yield drawn

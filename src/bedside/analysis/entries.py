"""A study, or several runs, laid out as entries: one model under one variant, on one task or on a whole benchmark."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from bedside.analysis.common_references import with_common_references
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.core.roles import CANDIDATE
from bedside.store.manifest import FILE_NAME
from bedside.store.run import StoredPart, open_run
from bedside.store.study import StoredCell, StudyIndex, is_study, read_index, runs_in, was_completed

_log = logging.getLogger("bedside")

# A variant's key for the name of its run, where no option tells two runs apart.
RUN = "Run"


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """A cell of the table of models by variants. It has one stored part, or those of a benchmark's overall score."""

    study_part: str = ""
    task: str
    """The task's name, or the benchmark's."""
    model: str
    variant: Mapping[str, Any] = field(default_factory=dict)
    """The options that set it apart from the other entries of its task."""
    metrics: Sequence[str] = ()
    """Those that the study asks for."""
    parts: Sequence[StoredPart]
    lacks_tasks: bool = False
    """Whether some of its benchmark's tasks are in a run that has not begun."""

    @property
    def is_overall(self) -> bool:
        return self.task != self.parts[0].task

    @property
    def section(self) -> tuple[str, str]:
        """What the entries have in common that are compared with one another."""
        return self.study_part, self.task

    def by_task(self) -> list[Self]:
        return [replace(self, task=part.task, parts=[part], lacks_tasks=False) for part in self.parts]


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """The runs of a study, or runs that were named together, and their entries."""

    folder: Path
    runs: Mapping[str, Sequence[StoredPart]]
    """By name, the parts of each run that has begun."""
    entries: Sequence[Entry]
    is_study: bool
    description: str = ""
    lacks_runs: bool = False
    """Whether the study has more runs, which have not begun."""

    @property
    def parts(self) -> list[StoredPart]:
        return [part for own in self.runs.values() for part in own]

    def of_task(self, name: str) -> Self:
        """The layout with one task alone, or with each task of one benchmark by itself."""

        def is_named(task: str) -> bool:
            return name in (task, task.partition("/")[2], task.partition("/")[0])

        entries = [each for entry in self.entries for each in entry.by_task() if is_named(each.task)]
        if not entries:
            tasks = dict.fromkeys(part.task for part in self.parts)
            raise BedsideError(f'No run has a task "{name}".{did_you_mean(name, tasks)} They have: {some_of(tasks)}.')
        runs = {run: [part for part in own if is_named(part.task)] for run, own in self.runs.items()}
        return replace(self, runs={run: own for run, own in runs.items() if own}, entries=entries)


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Each model's name without its provider, unless two would then be the same."""
    short = {model: model.rpartition("/")[2] for model in models}
    return short if len(set(short.values())) == len(short) else {model: model for model in short}


def _grouped(parts: Sequence[StoredPart]) -> Iterator[tuple[str, list[StoredPart]]]:
    """One system's parts, each by its task. Several of a benchmark that has an overall score go by its name."""
    groups = defaultdict[tuple[bool, str], list[StoredPart]](list)
    for part in parts:
        suite = part.spec.suite
        groups[bool(suite), suite.name if suite else part.task].append(part)
    for (_, name), own in groups.items():
        yield name if len(own) > 1 else own[0].task, own


def _keys_that_matter(cells: Sequence[StoredCell], tasks: Sequence[str]) -> list[str]:
    """The keys of the cells' variants for which a change, with all else the same, gives these tasks another run."""
    keys = []
    for key in cells[0].variant:
        runs = defaultdict[str, set[tuple[str | None, ...]]](set)
        for cell in cells:
            runs[digest([cell.model, {**cell.variant, key: None}])].add(tuple(map(cell.runs.get, tasks)))
        if any(len(found) > 1 for found in runs.values()):
            keys.append(key)
    return keys


def _entries_of_cells(cells: Sequence[StoredCell], runs: Mapping[str, Sequence[StoredPart]]) -> Iterator[Entry]:
    """The entries of one part of a study. A task has one entry for all the variants that are the same to it."""
    stored = {(name, part.task): part for name, own in runs.items() for part in own}
    keys_by_tasks: dict[tuple[str, ...], list[str]] = {}
    seen = set()
    for cell in cells:
        missing = [task for task, run in cell.runs.items() if (run, task) not in stored]
        for name, parts in _grouped([stored[run, task] for task, run in cell.runs.items() if (run, task) in stored]):
            tasks = tuple(part.task for part in parts)
            if tasks not in keys_by_tasks:
                keys_by_tasks[tasks] = _keys_that_matter(cells, tasks)
            variant = {key: cell.variant[key] for key in keys_by_tasks[tasks]}
            if (place := digest([name, cell.model, variant])) not in seen:
                seen.add(place)
                yield Entry(
                    study_part=cell.part,
                    task=name,
                    model=cell.model,
                    variant=variant,
                    metrics=cell.metrics,
                    parts=parts,
                    lacks_tasks=any(task.startswith(f"{name}/") for task in missing),
                )


def _by_section(entries: Iterable[Entry]) -> dict[tuple[str, str], list[Entry]]:
    sections = defaultdict[tuple[str, str], list[Entry]](list)
    for entry in entries:
        sections[entry.section].append(entry)
    return sections


def _in_sections(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for own in _by_section(entries).values() for entry in own]


def _with_common_references(
    runs: Mapping[str, Sequence[StoredPart]], *, by_id: bool
) -> dict[str, Sequence[StoredPart]]:
    return dict(zip(runs, with_common_references(list(runs.values()), by_id=by_id), strict=True))


def study_layout(folder: Path, index: StudyIndex, runs: Mapping[str, Sequence[StoredPart]]) -> Layout:
    """A study's layout, given the parts of those of its runs that have begun."""
    by_part = defaultdict[str, list[StoredCell]](list)
    for cell in index.cells:
        by_part[cell.part].append(cell)
    runs = _with_common_references(runs, by_id=False)
    for cells in by_part.values():  # Only within a part does an id always mean the same case.
        own = {name: runs[name] for cell in cells for name in cell.runs.values() if name in runs}
        runs |= _with_common_references(own, by_id=True)
    return Layout(
        folder=folder,
        runs=runs,
        entries=_in_sections(entry for cells in by_part.values() for entry in _entries_of_cells(cells, runs)),
        is_study=True,
        description=index.description,
        lacks_runs=any(name not in runs for name in index.runs),
    )


def _options_of(entry: Entry) -> dict[str, Any]:
    """All that a user may have set for an entry, other than its model's own settings."""
    first = entry.parts[0]
    options = {key: value for part in entry.parts for key, value in part.spec.options.items()}
    return {"repeats": 1, **options, "rules": first.rules, "--seed": first.spec.settings.seed}


def _model_settings_of(entry: Entry) -> dict[str, Any]:
    return {key: value for key, value in entry.parts[0].spec.settings.models[CANDIDATE].items() if key != "decoding"}


def _varied(tables: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return [key for key in keys if len({digest(table.get(key)) for table in tables}) > 1]


def _with_variants(entries: Sequence[Entry], names: Mapping[StoredPart, str]) -> list[Entry]:
    """One task's entries, each with the options in which they differ."""
    options = [_options_of(entry) for entry in entries]
    decodings = [entry.parts[0].spec.settings.models[CANDIDATE].get("decoding") for entry in entries]
    # A baseline has no decoding, which is no difference to show.
    of_decoding = {key for decoding in decodings for key in decoding or ()}
    of_writers = _varied([own for own, decoding in zip(options, decodings, strict=True) if decoding])
    keys = [key for key in _varied(options) if key in of_writers or key not in of_decoding]
    settings = defaultdict[str, list[dict[str, Any]]](list)
    for entry, own in zip(entries, options, strict=True):
        settings[entry.model].append(_model_settings_of(entry))
        own |= settings[entry.model][-1]
    keys += [key for of_model in settings.values() for key in _varied(of_model)]

    variants = [{key: own.get(key) for key in keys} for own in options]
    counts = Counter(digest([entry.model, variant]) for entry, variant in zip(entries, variants, strict=True))
    if max(counts.values()) > 1:
        variants = [{**variant, RUN: names[entry.parts[0]]} for entry, variant in zip(entries, variants, strict=True)]
    return [replace(entry, variant=variant) for entry, variant in zip(entries, variants, strict=True)]


def _entries_of_runs(runs: Mapping[str, Sequence[StoredPart]]) -> list[Entry]:
    """The entries of runs that no index describes. Their variants follow from their manifests."""
    names = {part: name for name, own in runs.items() for part in own}
    models = short_names(part.model for part in names)
    systems = defaultdict[str, list[StoredPart]](list)
    for part in names:
        systems[part.system].append(part)
    entries = (
        Entry(task=name, model=models[parts[0].model], parts=parts)
        for own in systems.values()
        for name, parts in _grouped(own)
    )
    return [entry for own in _by_section(entries).values() for entry in _with_variants(own, names)]


def is_one_run(paths: Sequence[Path]) -> bool:
    """Whether these paths are to be read as a single run. One that holds no run at all is, and is then refused."""
    (first, *others) = paths
    return not others and ((first / FILE_NAME).exists() or not (is_study(first) or runs_in(first)))


def _runs_of_study(folder: Path, index: StudyIndex) -> list[Path]:
    """Those of the index's runs that have begun."""
    found = dict.fromkeys(runs_in(folder))
    own = [folder / name for name in index.runs if folder / name in found]
    if others := [run for run in found if run not in own]:
        _log.warning("Left out, since the study no longer has them: %s.", some_of(others))
    if not own:
        raise BedsideError(f"No run of the study in {folder} has begun. Repeat its command.")
    return own


def _runs_at(path: Path) -> list[Path]:
    if (path / FILE_NAME).exists():
        return [path]
    index = read_index(path)
    return _runs_of_study(path, index) if index else runs_in(path) or [path]


def open_layout(paths: Sequence[Path], rules: str | None) -> Layout:
    """The layout of a study, or of runs and folders of runs. Raises BedsideError if one of the paths holds none."""
    found = list({run.resolve(): run for path in paths for run in _runs_at(path)}.values())
    folder = paths[0]
    is_one_folder = len(paths) == 1 and folder not in found
    names = [run.relative_to(folder).as_posix() if is_one_folder else str(run) for run in found]
    runs = {name: open_run(run).parts(rules) for name, run in zip(names, found, strict=True)}
    if not is_one_folder:
        folder = Path()
    elif index := read_index(folder):
        return study_layout(folder, index, runs)
    is_early_study = is_one_folder and is_study(folder)
    runs = _with_common_references(runs, by_id=is_early_study)
    return Layout(
        folder=folder,
        runs=runs,
        entries=_entries_of_runs(runs),
        is_study=is_early_study,
        lacks_runs=is_early_study and not was_completed(folder),
    )

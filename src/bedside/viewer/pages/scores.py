"""A part's scores, and its confusion matrix."""

from bedside.analysis.doubts import notes_on_groups
from bedside.analysis.error_costs import BESIDE_THE_PRIMARY
from bedside.output.tables.results import meaning_of_right
from bedside.viewer.case_list import Paging, in_groups, kinds_of
from bedside.viewer.case_scores import CaseMarks
from bedside.viewer.confusion import Matrix, label_counts, label_pairs
from bedside.viewer.pages.frame import frame, has_matrix
from bedside.viewer.progress import grouped_result, result_of
from bedside.viewer.rendering import Page
from bedside.viewer.request import PageRequest

# Scoring more groups than this waits to be asked for.
_FEW_GROUPS = 12


def scores(request: PageRequest) -> Page:
    part = request.part
    result = result_of(request, index := request.index(part))
    groups = (shared := frame(request, index, result))["groups"]
    metric = request.choice("metric", index.metrics) or next(iter(index.metrics), "")
    unasked = (field for field, values in groups.items() if field == part.spec.by or len(values) <= _FEW_GROUPS)
    by = request.choice("by", groups) or max(unasked, key=lambda field: field == part.spec.by, default="")
    # As `bedside show --by` gives them, unless one metric was chosen.
    beside = () if request.get("metric") not in ("", *list(index.metrics)[:1]) else BESIDE_THE_PRIMARY
    by_group = [name for name in dict.fromkeys([metric, *beside]) if result and name in result.metrics]
    grouped = grouped_result(request, index, by, by_group) if by else None
    marks = CaseMarks(index)
    return "scores.html", shared | {
        "counts": {kind: int(among.sum()) for kind, among in kinds_of(index, marks).items()},
        "graded": marks.graded,
        "result": result,
        "by": by,
        "metric": metric,
        "grouped": grouped,
        "by_group": by_group,
        "notes_on_groups": list(notes_on_groups(grouped.groups)) if grouped else [],
        "meaning_of_right": meaning_of_right,
    }


def confusion(request: PageRequest) -> Page:
    index = request.index(request.part)
    among, matrix, unread = in_groups(request, index) & index.table.scored, None, 0
    if has_matrix(index):
        codes, read = label_pairs(index, among, request.deadline)
        matrix, unread = Matrix.of(index, codes[read]), int((among & ~read).sum())
    if unread:
        request.continue_soon()
    labels = label_counts(index, among)
    paging = Paging(len(labels), request.number("page"))
    values = {"matrix": matrix, "unread": unread, "labels": labels[paging.span], "paging": paging}
    return "confusion.html", frame(request, index) | values

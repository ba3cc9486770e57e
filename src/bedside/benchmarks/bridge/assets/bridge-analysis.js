// What follows BRIDGE's ranking: heat maps, plots and gains.
"use strict";

const MOST_ROWS_UNASKED = 15;

function firstRows(id, rows) {
  const all = state.get(`all.${id}`) === "1",
    long = rows.length > MOST_ROWS_UNASKED;
  const shown = all ? rows : rows.filter((row, index) => index < MOST_ROWS_UNASKED || !isPublished(row));
  return [
    shown,
    long && el("div.controls", {}, toggle(`Show all ${rows.length}`, `all.${id}`, all, { [`all.${id}`]: !all && "1" })),
  ];
}

function heatMap(key, title, rows, tasks, rules) {
  const [shown, more] = firstRows(key, rows);
  const columns = facetCounts(tasks, key).map(([value, count]) => {
    const own = tasks.filter((task) => task.facets[key].includes(value));
    const scores = new Map(shown.map((row) => [row, meanOver(row, own)]));
    const values = [...scores.values()].map(([score]) => score);
    const range = [Math.min(...values), Math.max(...values)];
    const column = scoreColumn(value, value, (row) => scores.get(row));
    // `bedside show` leads with this mean under the paper rules, and gives the other as paper_expected.
    const bare = (row) => {
      const mean = isPublished(row) ? null : sum(own.map((task) => row.cells[task.name].withoutFallback)) / count;
      return mean != null && fixed(mean) !== fixed(scores.get(row)[0]) ? mean : null;
    };
    const note = (row) => bare(row) != null && el("span.interval", {}, `${fixed(bare(row))} without the fallback`);
    return {
      ...column,
      csv: [...column.csv, [`${value} without the fallback`, bare, OPTIONAL]],
      note: counted(count, "task"),
      style: ".wrap",
      cell: (row) => heatCell(scores.get(row), range, null, note(row)),
    };
  });
  const facts = `By the ${BASES[rules]}. In each column, the colour runs from the lowest score shown to the highest.`;
  return [
    el("h2", {}, title),
    sortable({ id: key, label: title, rows: shown, columns: [MODEL_COLUMN, ...columns], facts }),
    more,
  ];
}

const PLOTS = [
  { title: "Size", axis: "log", unit: "Parameters, in billions", valueOf: (row) => row.size },
  { title: "Cost", axis: "log", unit: "Cost of 1,000 cases", valueOf: (row) => row.cost },
  { title: "Release date", axis: "date", unit: "Released", valueOf: (row) => Date.parse(row.release_date) },
];

function plots(rows) {
  const known = (plot) => rows.filter((row) => plot.valueOf(row) > 0);
  const lacking = PLOTS.filter((plot) => !known(plot).length).map((plot) => plot.title.toLowerCase());
  const legend = [
    rows.some(isPublished) && "Circles are published models, and squares are runs. ",
    lacking.length > 0 && `No model here has a known ${lacking.join(" or ")}.`,
  ];
  const drawn = PLOTS.filter((plot) => known(plot).length).map((plot) => scatter({ ...plot, points: known(plot) }));
  return [
    el("h2", {}, "Score against size, cost and release date"),
    el("p.small.muted", {}, legend),
    el("div.plots", {}, drawn),
  ];
}

function gains(page, view, tasks) {
  const on = (board) => page.systems.filter((system) => system.board === board && system.rules === view.rules);
  const rows = on("direct")
    .filter(passesModelFilters)
    .map((system) => {
      const gain = (board) => {
        const other = on(board).find((each) => each.system === system.system);
        const same = other
          ? tasksOf(other, tasksOf(system, tasks)).filter(
              (task) => other.cells[task.name].terms === system.cells[task.name].terms,
            )
          : [];
        return same.length ? gainOver(meanOver(other, same), meanOver(system, same)) : null;
      };
      const own = tasksOf(system, tasks);
      return {
        ...system,
        before: meanOver(system, own),
        count: own.length,
        cot: gain("cot"),
        shots: gain("direct-5-shot"),
      };
    })
    .filter((row) => row.cot || row.shots)
    .sort((a, b) => isPublished(a) - isPublished(b) || b.count - a.count || b.before[0] - a.before[0]);
  if (!rows.length) return null;
  const helped = (key) =>
    `${rows.filter((row) => row[key]?.[0] > 0).length} of ${rows.filter((row) => row[key]).length}`;
  const [shown, more] = firstRows("gains", rows),
    title = "The gain from reasoning and from examples";
  const reach = Math.max(1, ...shown.flatMap((row) => [...(row.cot ?? []), ...(row.shots ?? [])]).map(Math.abs));
  const columns = [
    MODEL_COLUMN,
    plainColumn("count", "Tasks", (row) => row.count),
    scoreColumn("before", "Zero-shot", (row) => row.before),
    gainColumn("cot", "Chain of thought", (row) => row.cot, reach),
    gainColumn("shots", "Five examples", (row) => row.shots, reach),
  ];
  const facts = `Points gained over zero-shot, on the tasks that both have. Reasoning raises the score of ${helped("cot")} models, and examples of ${helped("shots")}.`;
  return [el("h2", {}, title), sortable({ id: "gains", label: title, rows: shown, columns, facts }), more];
}

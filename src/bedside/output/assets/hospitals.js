// One task at several hospitals: their scores side by side, the pooled score with its spread, and a forest plot.
"use strict";

const MOST_FOREST_PLOTS = 6;

const span = ([low, high]) => `${low.toFixed(1)} to ${high.toFixed(1)}`;

// The rows with their figures of one metric, the best pooled score first.
function hospitalRows(table, metric) {
  const sign = metric === table.primary && table.better === "lower" ? -1 : 1;
  return table.rows
    .map((row) => ({ ...row, ...row.cells[metric] }))
    .sort(
      (a, b) =>
        isBaseline(a) - isBaseline(b) ||
        !a.pooled - !b.pooled ||
        (a.pooled ? sign * (b.pooled.score[0] - a.pooled.score[0]) : 0),
    );
}

function hospitalColumn({ name, note }, index) {
  const entry = (row) => row.hospitals[index];
  const column = scoreColumn(
    `h${index}`,
    name,
    (row) => entry(row)?.score,
    (row) => entry(row)?.status,
  );
  return {
    ...column,
    note,
    style: ".wrap",
    draw: (row) => [
      column.draw(row),
      entry(row)?.notPooled && el("div.variant", {}, `not pooled: ${entry(row).notPooled}`),
    ],
    csv: [
      ...column.csv,
      [`${name} cases`, (row) => entry(row)?.cases],
      [`${name} not pooled`, (row) => entry(row)?.notPooled, OPTIONAL],
    ],
  };
}

function pooledColumns(table) {
  const pooled = scoreColumn("pooled", "Pooled", (row) => row.pooled?.score);
  const of = (row) => `from ${counted(row.pooled.hospitals, "hospital")}`;
  const isOfAll = (row) => row.pooled.hospitals >= table.independent;
  const ends = (label, key) => [
    [`${label} low`, (row) => row.pooled?.[key][0]],
    [`${label} high`, (row) => row.pooled?.[key][1]],
  ];
  const chance = (row) => row.pooled && (row.pooled.differ ? "more than chance" : "could be chance");
  return [
    {
      ...pooled,
      style: ".pooled",
      draw: (row) => [pooled.draw(row), row.pooled && !isOfAll(row) && el("span.tag.warn", {}, of(row))],
      csv: [
        ...pooled.csv,
        ["Hospitals pooled", (row) => row.pooled?.hospitals],
        ["Cases pooled", (row) => row.pooled?.cases],
      ],
    },
    {
      ...plainColumn("spread", "Spread", (row) => row.pooled && row.pooled.range[1] - row.pooled.range[0]),
      note: "lowest to highest",
      draw: (row) =>
        row.pooled
          ? [span(row.pooled.range), el("span.interval", {}, `I² ${row.pooled.iSquared.toFixed(0)}%, ${chance(row)}`)]
          : figure(null),
      csv: [...ends("Spread", "range"), ["I squared", (row) => row.pooled?.iSquared], ["Spread is", chance]],
    },
    {
      ...plainColumn("next", "Another hospital", (row) => row.pooled?.prediction[0]),
      note: "95% prediction",
      draw: (row) => (row.pooled ? span(row.pooled.prediction) : figure(null)),
      csv: ends("Another hospital", "prediction"),
    },
  ];
}

function forestPlots(table, rows) {
  const pointsOf = (row) => [
    ...table.hospitals.flatMap(({ name }, index) => {
      const { score, status, notPooled } = row.hospitals[index] ?? {};
      const label = [breakable(name), notPooled && el("span.muted", {}, " (not pooled)")];
      return score || status ? [{ label, score, status, style: notPooled ? ".faint" : "" }] : [];
    }),
    { label: el("b", {}, "Pooled"), score: row.pooled.score, style: ".winner" },
  ];
  const shown = rows.filter((row) => row.pooled && !isBaseline(row)).slice(0, MOST_FOREST_PLOTS);
  if (!shown.length) return null;
  // They share one axis, so that the eye can compare them.
  const ends = shown.flatMap(pointsOf).flatMap((point) => point.score?.slice(1, 3) ?? []);
  const ticks = roundTicks(Math.min(...ends), Math.max(...ends));
  const plot = (row) => el("figure.card", {}, el("figcaption", {}, modelName(row)), forestPlot(pointsOf(row), ticks));
  return el("div.plots", {}, shown.map(plot));
}

function hospitalsTable(section, table, index) {
  const id = `${section.task}-hospitals${index ? `-${index}` : ""}`,
    key = `metric.${id}`;
  const metric = table.metrics.includes(state.get(key)) ? state.get(key) : table.primary;
  const all = hospitalRows(table, metric),
    rows = all.filter(matchesSearch),
    isPooled = all.some((row) => row.pooled);
  const tabs = table.metrics.map((name) =>
    toggle(titleOf(table, name).label, `${key}.${name}`, name === metric, { [key]: name }),
  );
  const lowerIsBetter = metric === table.primary && table.better === "lower";
  const { label } = titleOf(table, metric);
  return [
    el("h3", {}, present(["Hospitals side by side", table.reasons.join("; ")]).join(": ")),
    tabs.length > 1 && el("div.controls", {}, el("div.tabs", { role: "group", "aria-label": "Metric" }, tabs)),
    sortable({
      id,
      label: `${section.title}: hospitals side by side`,
      rows,
      columns: [MODEL_COLUMN, ...table.hospitals.map(hospitalColumn), ...(isPooled ? pooledColumns(table) : [])],
      forCsv: [{ label: "Metric", value: () => label }],
      facts: present([label, table.mode, lowerIsBetter && "lower is better"]).join(" · "),
    }),
    el(
      "p.small.muted.under",
      {},
      isPooled
        ? "The pooled score is that of a typical hospital, by a random-effects model. Few hospitals say little of " +
            "others, so its interval is then wide. Rows that pool different hospitals do not compare. "
        : "Nothing is pooled. That needs one system's scores from two hospitals that gave their names. ",
      all.some((row) => /#\d+$/.test(row.variant)) &&
        "Rows with a number, such as #2, differ in their prompts or in settings that a summary does not show. ",
      table.absent.length > 0 &&
        `Not in this table, since their scores may mean something else: ${table.absent.join(", ")}.`,
    ),
    forestPlots(table, rows),
  ];
}

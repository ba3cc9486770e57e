// The pages that are made of one section for each task.
"use strict";

// These pages' published figures were made on other cases or splits, so they take no place.
function rankedRows(table) {
  const sign = table.better === "lower" ? -1 : 1;
  const scoreOf = (row) => (isPublished(row) ? row.cells[table.primary] : withCount(row.cells[table.primary], null));
  const upward = (score) =>
    sign > 0 ? score : [-score[0], -score[2], -score[1], null, score[4] == null ? null : -score[4]];
  // Their sources give fewer decimals than we do.
  for (const cell of table.rows.filter(isPublished).flatMap((row) => Object.values(row.cells)))
    cell.asPublished = String(cell[0]);
  const rows = table.rows.map((row) => ({ ...row, score: upward(scoreOf(row)) }));
  return ranked(rows, (row) => !isPublished(row) && table.better).map((row) => ({ ...row, score: scoreOf(row) }));
}

function usageColumns(rows) {
  const each = (key, label, digits) =>
    plainColumn(
      key,
      label,
      (row) => (row[key] == null ? null : row[key] / row.n),
      (value) => value.toLocaleString("en", digits),
    );
  const differs = unique(rows.filter((row) => row.calls).map((row) => row.calls / row.n)).length > 1;
  return present([
    differs && [
      each("calls", "Calls a case", { maximumFractionDigits: 1 }),
      each("tokens", "Tokens a case", { maximumFractionDigits: 0 }),
    ],
    rows.some((row) => row.cost != null) && each("cost", "Cost a case", { maximumSignificantDigits: 2 }),
  ]);
}

const opened = new Set();

function tableHeading(table) {
  const reasons = table.reasons.join("; ");
  if (table.rows.every(isPublished)) return el("h3", {}, "Published figures, which do not compare with the runs above");
  if (!table.isMain) return el("h3", {}, `${table.site ? `${table.site}, ranked` : "Ranked"} apart: ${reasons}`);
  return [table.site && el("h3", {}, table.site), reasons && el("p", {}, el("span.tag.warn", {}, reasons))];
}

function taskTable(section, table, index) {
  const id = `${section.task}${index ? `-${index}` : ""}`,
    all = rankedRows(table),
    rows = all.filter(matchesSearch);
  const line = all.find((row) => row.line),
    models = rows.filter((row) => !isPublished(row));
  const columns = [
    ...table.columns.map((key) =>
      scoreColumn(
        key,
        titleOf(table, key).label,
        (row) => row.cells[key],
        (row) => withheldIn(row, key),
      ),
    ),
    ...usageColumns(all),
  ];
  // Colour would read as merit, so only tables of merits get it.
  const drawMatrix = (title, keys) =>
    matrix({
      id: `${id}-${title}`,
      label: `${section.title}: ${title}`,
      models: keys === table.metrics ? models : rows.filter((row) => !isPublished(row) || row.cells[keys[0]]),
      keys,
      describe: (key) => titleOf(table, key),
      shaded: keys !== table.metrics && !keys.some((key) => table.plain.includes(key)),
    });
  const remember = (event) => (event.target.open ? opened.add(id) : opened.delete(id));
  return [
    tableHeading(table),
    leaderboard({
      id,
      all,
      rows,
      columns,
      label: present([section.title, table.site]).join(", "),
      scoreLabel: titleOf(table, table.primary).label,
      facts: table.facts.join(" · "),
      percent: !table.plain.includes(table.primary),
      line: line?.score[0],
      better: table.better,
    }),
    el(
      "p.small.muted.under",
      {},
      [table.primary, ...table.columns]
        .map((key) => titleOf(table, key))
        .map(({ label, meaning }) => meaning && [el("b", {}, `${label}: `), `${meaning} `]),
    ),
    table.source &&
      el(
        "p.small.muted.under",
        {},
        line && `The dashed line is the doctors' ${fixed(line.score[0])}. `,
        `Published: ${table.source}`,
      ),
    models.length > 0 && [
      Object.entries(table.matrices).map(([title, keys]) => [el("h3", {}, title), drawMatrix(title, keys)]),
      table.metrics.length > 1 + table.columns.length &&
        el(
          "details.under",
          { open: opened.has(id), ontoggle: remember },
          el("summary.small", {}, `All ${table.metrics.length} metrics`),
          drawMatrix("All metrics", table.metrics),
        ),
    ],
  ];
}

function drawSections(page, main) {
  const results = el("div");
  main.append(el("div.controls", {}, searchField()), results);
  state.draw = () =>
    results.replaceChildren(
      ...page.sections.map((section) =>
        el(
          "section",
          { "data-task": section.task },
          el("h2", {}, breakable(section.title)),
          section.about && el("p.small.muted", {}, section.about),
          section.hospitals.map((table, index) => hospitalsTable(section, table, index)),
          section.tables.map((table, index) => taskTable(section, table, index)),
          unrankedTable(
            `${section.task}-unranked`,
            section.unranked.filter(matchesSearch).map(({ task, ...row }) => row),
          ),
        ),
      ),
    );
}

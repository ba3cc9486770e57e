// Ranked tables, matrices and their CSV. A score is [value, low, high, n]; a published one is [value] alone.
// Where cases are undecided, a fifth item is the value if they are all right.
"use strict";

// A benchmark's script may add to both: the headings of its groups, and for a page of its own the functions
// that `draw` it and that give its `contests` to the overview.
const NAMES = new Map(Object.entries({ en: "English", zh: "Chinese" }));
const OWN_PAGES = new Map();

const LONG_TABLE = 40;
// It marks a field of a CSV that is left out where no row has it.
const OPTIONAL = true;

function nameOf(key) {
  const name = key.replace(/^\w+:/, "");
  const words = name.replaceAll("_", " ");
  return NAMES.get(name) ?? words.charAt(0).toUpperCase() + words.slice(1);
}

// A table's key is a metric, which has a title and a meaning, or else a group.
const titleOf = (table, key) => (Object.hasOwn(table.titles, key) ? table.titles[key] : { label: nameOf(key) });

// An exact half goes to the even digit, as it does in the terminal. Only eighths can be such a half.
const toEven = new Intl.NumberFormat("en", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  roundingMode: "halfEven",
  useGrouping: false,
}).format;
const fixed = (value) => (Number.isInteger(8 * value) ? toEven(value) : value.toFixed(2));
const hasInterval = (score) => score.length > 1 && score[1] !== score[2];
const withCount = (score, n) => [...score.slice(0, 3), n, ...score.slice(4)];
const bounds = (score) => `${score[1].toFixed(1)}–${score[2].toFixed(1)}`;
const isPublished = (row) => row.kind === "published";
const isBaseline = (row) => row.kind === "baseline";
const isClassifier = (row) => isBaseline(row) || row.kind === "encoder";
const fullName = (row) => `${row.name} ${row.variant ?? ""}`.trim();

// The 95% interval of the difference, from the two intervals (Zou and Donner's method), lies above 0.
function clearlyAbove(a, b) {
  if (!hasInterval(a) && !hasInterval(b)) return +fixed(a[0]) > +fixed(b[0]);
  const least = Math.min(a[0], a[4] ?? a[0]),
    most = Math.max(b[0], b[4] ?? b[0]);
  return least - most > Math.hypot(least - (a[1] ?? least), (b[2] ?? most) - most) + 1e-9;
}

// Gives each row that `ranks` its places: from below all that are clearly better to above all that are clearly worse.
// A row `leads` unless the first is clearly better.
function ranked(rows, ranks = () => true) {
  const sorted = rows.toSorted((a, b) => b.score[0] - a.score[0] || a.name.localeCompare(b.name));
  const field = sorted.filter(ranks),
    shown = new Map(field.map((row) => [row, +fixed(row.score[0])]));
  return sorted.map((row) => {
    if (!ranks(row)) return row;
    if (isPublished(row)) {
      const count = (holds) => field.filter((other) => holds(shown.get(other), shown.get(row))).length;
      return { ...row, places: [1 + count((a, b) => a > b), count((a, b) => a >= b)], of: field.length };
    }
    const better = field.filter((other) => clearlyAbove(other.score, row.score)).length;
    const worse = field.filter((other) => clearlyAbove(row.score, other.score)).length;
    const leads = !better || !clearlyAbove(field[0].score, row.score);
    return { ...row, places: [better + 1, field.length - worse], of: field.length, leads };
  });
}

const isTied = (row) => row.places && row.places[0] < row.places[1];
const placeText = (row) => (row.places ? unique(row.places).join("–") : "");

function modelName(row) {
  const [, folder, name] = row.name.match(/^(.*\/(?=.))?(.*)$/s);
  const marks = present([
    row.kind !== "language model" && row.kind && el(isPublished(row) ? "span.tag" : "span.tag.accent", {}, row.kind),
    row.caveat && el("span.tag.warn", {}, row.caveat),
  ]);
  return [
    el("span.name", {}, folder && [el("span.folder", {}, breakable(folder)), el("wbr")], breakable(name)),
    marks.map((mark) => [" ", mark]),
    present([row.variant, row.served_as && `served as ${row.served_as}`, row.note]).map((line) =>
      el("div.variant", {}, line),
    ),
  ];
}

const modelCell = (row) => el("th.model", { scope: "row" }, modelName(row));

const WITHHELD = "withheld";
const withheldIn = (row, key) => row.withheld?.includes(key) && WITHHELD;

// The word that stands where a score is lacking for a reason.
function statusWord(status) {
  const title = status === WITHHELD && "It would rest on, or reveal, too few patients";
  return el("span.status", { title }, status);
}

function figure(score, withN = true) {
  if (!score) return el("span.muted", { title: "No score" }, "–");
  const detail = hasInterval(score) && present([bounds(score), withN && score[3] && `n ${whole(score[3])}`]).join(", ");
  const value = (score[4] == null ? [score[0]] : [score[0], score[4]]).map(fixed).join("–");
  return [el("span.value", {}, score.asPublished ?? value), " ", detail && el("span.interval", {}, detail)];
}

function bar(score, top, line, bottom = 0) {
  const at = (value) => `${Math.max(0, Math.min(100, (100 * (value - bottom)) / (top - bottom)))}%`;
  const span = { "--value": at(score[0]), "--low": at(score[1] ?? score[0]), "--high": at(score[2] ?? score[0]) };
  return el(
    "span.bar",
    { ...span, "aria-hidden": "true" },
    el("span.fill"),
    hasInterval(score) && el("span.whisker"),
    line != null && el("span.line", { "--at": at(line) }),
  );
}

// `statusOf` gives the word for a row without a score, if there is one.
const scoreColumn = (key, label, scoreOf, statusOf = () => null) => ({
  key,
  label,
  number: true,
  value: (row) => scoreOf(row)?.[0],
  draw: (row) => (!scoreOf(row) && statusOf(row) ? statusWord(statusOf(row)) : figure(scoreOf(row))),
  csv: [
    [label, (row) => scoreOf(row)?.[0] ?? (statusOf(row) || null)],
    [`${label} low`, (row) => scoreOf(row)?.[1]],
    [`${label} high`, (row) => scoreOf(row)?.[2]],
    [`${label} if undecided are right`, (row) => scoreOf(row)?.[4], OPTIONAL],
  ],
});

const plainColumn = (key, label, value, text = (each) => each) => ({
  key,
  label,
  value,
  number: true,
  draw: (row) => (value(row) == null ? el("span.muted", {}, "–") : text(value(row))),
});

// Above this share of unanswered cases, a score is shown with the best that it could have been.
const MOST_UNREMARKED = 0.05;

const unansweredCount = (row) => row.unanswered && Object.values(row.unanswered).reduce((one, other) => one + other, 0);
const unansweredWays = (row) =>
  Object.entries(row.unanswered ?? {}).map(([way, count]) => `${whole(count)} ${way.replace("_", " ")}`);

const UNANSWERED_COLUMN = {
  ...plainColumn("unanswered", "Unanswered", unansweredCount),
  draw: (row) =>
    unansweredCount(row) ? unansweredWays(row).map((way) => el("div.small", {}, way)) : el("span.muted", {}, "–"),
  csv: [
    ["Unanswered", unansweredCount],
    ["Unanswered by way", (row) => unansweredWays(row).join(", ")],
    ["Best score", (row) => row.best],
  ],
};

const UNDECIDED_COLUMN = plainColumn("undecided", "Undecided", (row) => row.undecided, whole);

function unansweredTag(row) {
  if (!(row.unansweredShare > MOST_UNREMARKED)) return null;
  const share = (100 * row.unansweredShare).toLocaleString("en", { maximumFractionDigits: 1 });
  return el("span.tag.warn", {}, `${share}% unanswered${row.best == null ? "" : `, at best ${fixed(row.best)}`}`);
}

const MODEL_COLUMN = {
  key: "model",
  style: ".model",
  label: "Model",
  rising: true,
  value: (row) => fullName(row).toLowerCase(),
  cell: modelCell,
  csv: [
    ["Model", (row) => row.name],
    ["Options", (row) => row.variant],
    ["Kind", (row) => row.kind],
    ["Caveat", (row) => row.caveat],
    ["Note", (row) => row.note, OPTIONAL],
  ],
};

// A spreadsheet would run a text that begins like a formula.
function csvCell(value) {
  if (typeof value === "number") return String(+value.toFixed(6));
  const text = String(value ?? "");
  return text && `"${(/^[\s']*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

function downloadCsv(name, columns, rows) {
  const fields = columns
    .flatMap((column) => column.csv ?? [[column.label, column.value]])
    .filter(([, value, isOptional]) => !isOptional || rows.some((row) => (value(row) ?? "") !== ""));
  const lines = [fields.map(([label]) => label), ...rows.map((row) => fields.map(([, value]) => value(row)))];
  const text = `\ufeff${lines.map((line) => line.map(csvCell).join(",")).join("\r\n")}\r\n`;
  const link = el("a", {
    href: URL.createObjectURL(new Blob([text], { type: "text/csv" })),
    download: `${name.replace(/[^\w-]+/g, "-")}.csv`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function sortedRows(rows, column, falling) {
  if (!column) return rows;
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b) * (falling ? -1 : 1);
  return rows.toSorted(
    (a, b) =>
      (column.value(a) == null) - (column.value(b) == null) ||
      (column.value(a) == null ? 0 : order(column.value(a), column.value(b))),
  );
}

// Says how many of a table's columns lie beyond its frame, since a phone shows no scroll bar.
function scrollHint(frame) {
  const hint = el("p.small.hint", { hidden: true });
  const update = () => {
    const edge = frame.getBoundingClientRect().right;
    const beyond = [...frame.querySelectorAll("thead th")].filter((th) => th.getBoundingClientRect().right > edge + 1);
    hint.hidden = frame.scrollWidth <= frame.clientWidth + 1;
    hint.textContent = beyond.length
      ? `Scroll sideways for ${counted(beyond.length, "more column")} →`
      : "← Scroll back";
    frame.classList.toggle("cut", !hint.hidden && beyond.length > 0);
  };
  frame.addEventListener("scroll", update, { passive: true });
  new ResizeObserver(update).observe(frame);
  return hint;
}

// The address says by which column it is sorted. `forCsv` are columns that only the download has.
// On a phone, a table that `stacks` shows each row as a block.
function sortable({ id, label, columns, rows, facts, forCsv = [], order = "", stacks = false }) {
  const key = `sort.${id}`,
    chosen = state.get(key) ?? order;
  const falling = chosen.startsWith("-"),
    by = columns.find((column) => column.key === chosen.replace(/^-/, ""));
  const shown = sortedRows(rows, by, falling);
  const heading = (column) => {
    const next = (column === by ? !falling : !column.rising) ? `-${column.key}` : column.key;
    const button = el(
      "button.sort",
      { type: "button", "data-key": `${key}.${column.key}`, onclick: () => state.set({ [key]: next }) },
      breakable(column.label),
    );
    return el(
      `th${column.number ? ".number" : ""}${column.style ?? ""}`,
      { scope: "col", "aria-sort": column === by && (falling ? "descending" : "ascending") },
      button,
      column.note && el("div.variant", {}, column.note),
    );
  };
  const line = (row) =>
    el(
      isPublished(row) ? "tr.published" : "tr.own",
      {},
      columns.map(
        (column) =>
          column.cell?.(row) ??
          el(
            `td${column.number ? ".number" : ""}${column.style ?? ""}`,
            { "data-label": stacks && column.label },
            column.draw(row),
          ),
      ),
    );
  const body = shown.length
    ? shown.map(line)
    : el("tr", {}, el("td.muted", { colspan: columns.length }, "No model matches the filters."));
  const download = el(
    "button.quiet",
    {
      type: "button",
      "aria-label": `Download CSV: ${label}`,
      onclick: () => downloadCsv(id, [...columns, ...forCsv], shown),
    },
    "Download CSV",
  );
  const mixed = rows.some(isPublished) && !rows.every(isPublished);
  const table = el(
    `table.board${mixed ? ".mixed" : ""}${stacks ? ".stacks" : ""}`,
    { id },
    el("thead", {}, el("tr", {}, columns.map(heading))),
    el("tbody", {}, body),
  );
  const frame = el(
    shown.length > LONG_TABLE ? "div.scroll.long" : "div.scroll",
    { tabindex: 0, role: "region", "aria-label": label },
    table,
  );
  return [el("div.caption", {}, el("span.small.muted", {}, facts), download), scrollHint(frame), frame];
}

const barScale = (rows, percent) =>
  percent ? 100 : Math.max(...rows.map((row) => row.score[2] ?? row.score[0]), 1e-9);

// `all` has the rows that the filters hide too, so that hiding some does not stretch the other bars.
function leaderboard({ scoreLabel, columns, all, percent = true, line, better, ...table }) {
  const top = barScale(all, percent);
  const rank = {
    key: "rank",
    label: "Rank",
    rising: true,
    style: ".rank",
    value: (row) => row.places && row.places[0] + row.places[1] / 1e4,
    draw: (row) => [
      placeText(row) || el("span.muted", { title: "Not ranked" }, "–"),
      isTied(row) && el("div.variant", {}, "tied"),
    ],
    csv: [
      ["Rank from", (row) => row.places?.[0]],
      ["Rank to", (row) => row.places?.[1]],
      ["Of", (row) => row.of],
    ],
  };
  const score = {
    ...scoreColumn("score", scoreLabel, (row) => row.score),
    style: ".score",
    number: false,
    draw: (row) => [
      el("div", {}, el("span", {}, figure(row.score, false)), bar(row.score, top, line)),
      unansweredTag(row),
    ],
  };
  return sortable({
    ...table,
    order: better === "lower" ? "score" : "-score",
    columns: present([
      rank,
      MODEL_COLUMN,
      score,
      all.some((row) => row.n) && plainColumn("n", "n", (row) => row.n, whole),
      all.some(unansweredCount) && UNANSWERED_COLUMN,
      all.some((row) => row.undecided) && UNDECIDED_COLUMN,
      all.some((row) => row.readByReader) && plainColumn("read", "By the reader", (row) => row.readByReader, whole),
      columns,
    ]),
  });
}

// One hue from light to dark, and each cell has its number, so that colour is never the only signal.
function heatCell(score, range, status, ...more) {
  const heat = score && range && range[1] > range[0] ? (score[0] - range[0]) / (range[1] - range[0]) : 0;
  return el("td.heat", { "--heat": `${Math.round(56 * heat)}%` }, status ? statusWord(status) : figure(score), more);
}

function matrix({ id, label, models, keys, shaded, describe }) {
  const modelColumn = (model, index) => ({
    ...scoreColumn(
      `m${index}`,
      fullName(model),
      (row) => model.cells[row.key],
      (row) => withheldIn(model, row.key),
    ),
    label: model.name,
    note: present([isPublished(model) && "published", model.variant, `n ${whole(model.n)}`]).join(", "),
    style: ".wrap",
    cell: (row) => heatCell(model.cells[row.key], shaded && [0, 100], withheldIn(model, row.key)),
  });
  const names = {
    key: "name",
    label: "",
    rising: true,
    value: (row) => row.name,
    cell: (row) => el("th.label", { scope: "row" }, row.name, row.meaning && el("div.variant", {}, row.meaning)),
  };
  const rows = keys.map((key) => ({ key, name: describe(key).label, meaning: describe(key).meaning }));
  return sortable({
    id,
    label,
    rows,
    columns: [
      { ...names, label: keys[0].includes(":") ? nameOf(keys[0].split(":")[0]) : "Measure" },
      ...models.map(modelColumn),
    ],
  });
}

function unrankedTable(id, rows, heading = el("h3", {}, "Not ranked")) {
  const text = (key, label) => ({ key, label, rising: true, value: (row) => row[key], draw: (row) => row[key] });
  const score = scoreColumn(
    "score",
    "Score",
    (row) => row.score,
    (row) => row.status === WITHHELD && WITHHELD,
  );
  const columns = [
    MODEL_COLUMN,
    rows.some((row) => row.task) && {
      ...text("task", "Task"),
      draw: (row) => el(row.href ? "a" : "span", { href: row.href }, breakable(row.task)),
    },
    rows.some((row) => row.site) && text("site", "Hospital"),
    { ...text("reason", "Why"), style: ".why" },
    {
      ...score,
      draw: (row) => [score.draw(row), row.measure && el("div.variant", {}, row.measure)],
      csv: [...score.csv, ["Metric", (row) => row.measure, OPTIONAL]],
    },
    {
      ...plainColumn("n", "n", (row) => row.n, whole),
      draw: (row) => (row.n == null ? (row.status === WITHHELD ? statusWord(WITHHELD) : figure(null)) : whole(row.n)),
      csv: [["n", (row) => row.n ?? (row.status === WITHHELD ? WITHHELD : null)]],
    },
    rows.some(unansweredCount) && UNANSWERED_COLUMN,
  ];
  const label = "Results that are not ranked";
  return rows.length > 0 && [heading, sortable({ id, label, rows, columns: present(columns), stacks: true })];
}

// The overview: a chart and a verdict for each ranking, the models across tasks, and every run that is in none of them.
//
// A contest is one ranking as the overview takes it. Its `main` rows have the same cases and the same scoring, and only
// their scores enter its chart and its column. Its `others` are the runs that stand apart, each with a `reason`.
"use strict";

const MOST_IN_A_CHART = 5;
const MOST_NAMED = 3;

const ownRows = (table) => rankedRows(table).filter((row) => !isPublished(row));
const ordinal = (place) =>
  place + ({ one: "st", two: "nd", few: "rd" }[new Intl.PluralRules("en", { type: "ordinal" }).select(place)] ?? "th");

function namesOf(rows) {
  const shown = rows.length > MOST_NAMED ? rows.slice(0, MOST_NAMED - 1) : rows;
  const names = shown.map((row) => el("b", {}, breakable(row.name), row.variant && ` ${row.variant}`));
  if (shown !== rows) names.push(counted(rows.length - shown.length, "other"));
  return names.map((name, index) => [index === 0 ? "" : index === names.length - 1 ? " and " : ", ", name]);
}

// A winner is clearly better than every other row of its ranking.
const winnerOf = (rows) => (rows.length > 1 && rows.filter((row) => row.leads).length === 1 ? rows[0] : null);

function verdictOn(rows) {
  if (!rows.length) return "No run is ranked.";
  if (!rows[0].places) return "No winner: the task does not say whether a higher or a lower score is better.";
  if (rows.length === 1) return ["Only ", namesOf(rows), " is ranked, so there is no winner."];
  const winner = winnerOf(rows);
  if (!winner) return ["No clear winner: ", namesOf(rows.filter((row) => row.leads)), " tie."];
  if (isBaseline(winner)) return ["No model beats the baseline, ", namesOf([winner]), "."];
  const isOnlyModel = rows.every((row) => row === winner || isBaseline(row));
  return [namesOf([winner]), isOnlyModel ? " clearly beats the baseline." : " is clearly best."];
}

const rankOf = (row, rows) =>
  row.places && rows.length > 1 ? `${isTied(row) ? "tied" : "rank"} ${placeText(row)} of ${rows.length}` : "";

const measureOf = (table) =>
  present([
    titleOf(table, table.primary).label,
    table.mode,
    table.rules === "paper" && "paper rules",
    table.better === "lower" && "lower is better",
  ]).join(", ");

// A classifier stands in every ranking on its cases, and is listed for the first alone.
function notYetShown(shown, rows) {
  const keyOf = (row) => JSON.stringify([row.name, row.n, row.score]);
  const seen = new Set(shown.filter(isClassifier).map(keyOf));
  return rows.filter((row) => !isClassifier(row) || (!seen.has(keyOf(row)) && seen.add(keyOf(row))));
}

// One contest for the task's main ranking, and one for that of each other hospital.
function sectionContests(page, section) {
  const tables = section.tables.filter((table) => !table.rows.every(isPublished));
  const leading = tables.filter((table) => table.isMain);
  const listed = (table) =>
    ownRows(table).map((row) => ({
      ...row,
      site: table.site,
      measure: measureOf(table),
      status: "ranked apart",
      reason: `Ranked apart: ${table.reasons.join("; ")}.`,
    }));
  const apart = notYetShown(leading.flatMap(ownRows), tables.filter((table) => !table.isMain).flatMap(listed));
  const others = [...apart, ...section.unranked];
  const hasSite = (table, site) => table.site === site || table.hospitals.includes(site);
  const unrankedSites = unique(others.map((row) => row.site)).filter(
    (site) => (site || !leading.length) && !leading.some((table) => hasSite(table, site)),
  );
  const columns = [...leading, ...unrankedSites.map((site) => ({ site, hospitals: [] }))];
  const name =
    page.id === "tasks" ? section.title : page.sections.length > 1 ? `${page.title}: ${section.title}` : page.title;
  const contests = columns.map((table, index) => {
    const isNowhere = (row) => !columns.some((each) => hasSite(each, row.site));
    return {
      page,
      href: `${page.id}.html#to=${encodeURIComponent(section.task)}`,
      task: name,
      label: columns.length > 1 ? `${name}, ${table.site || "no hospital named"}` : name,
      main: table.rows ? ownRows(table) : [],
      others: [
        ...others.filter((row) => hasSite(table, row.site)),
        ...(index ? [] : others.filter(isNowhere).map((row) => ({ ...row, isElsewhere: true }))),
      ],
      ...(table.rows && {
        plain: table.plain.includes(table.primary),
        measure: measureOf(table),
        caveat: table.reasons.join("; "),
      }),
    };
  });
  return [...section.hospitals.slice(0, 1).flatMap((table) => pooledContests(table, contests)), ...contests];
}

// Pooled scores get no rank, since they may be of different hospitals. The hospitals' own rankings give the verdict.
function pooledContests(table, ofHospitals) {
  const { primary } = table;
  const main = hospitalRows(table, primary)
    .filter((row) => row.pooled)
    .map((row) => ({
      ...row,
      score: row.pooled.score,
      n: row.pooled.cases,
      place: counted(row.pooled.hospitals, "hospital") + (row.pooled.partial ? ", partial" : ""),
    }));
  if (!main.length) return [];
  const ranking = ofHospitals.filter((contest) => contest.main.length > 1);
  const wins = groupBy(present(ranking.map((contest) => winnerOf(contest.main))), fullName);
  const winners = [...wins.values()]
    .sort((a, b) => b.length - a.length)
    .map((won) => [namesOf([won[0]]), ` is clearly best at ${won.length} of ${counted(ranking.length, "hospital")}. `]);
  const differ = main.some((row) => row.pooled.differ && !isBaseline(row));
  const { page, href, task } = ofHospitals[0];
  const verdict = [
    winners.length ? winners : ranking.length > 0 && "No hospital has a clear winner. ",
    differ
      ? "Scores differ between the hospitals by more than chance."
      : "The differences between the hospitals could be chance.",
  ];
  const plain = table.plain.includes(primary);
  return [{ page, href, task, label: `${task}, pooled`, main, others: [], plain, measure: measureOf(table), verdict }];
}

const contestsOfSections = (page, sections) => sections.flatMap((section) => sectionContests(page, section));
const contestsOf = (page) => OWN_PAGES.get(page.id)?.contests?.(page) ?? contestsOfSections(page, page.sections);

function contestCard(contest) {
  const { main, others } = contest;
  const all = contest.chart ?? main;
  const shown = all.filter((row, index) => contest.chart || index < MOST_IN_A_CHART || isBaseline(row));
  const hasWinner = Boolean(winnerOf(main));
  const bars = shown.map((row) => ({
    label: [modelName({ ...row, caveat: "" }), " ", row.place && el("div.variant", {}, row.place), unansweredTag(row)],
    rank: row.chartRank ?? placeText(row),
    score: row.score,
    style: isPublished(row) || isBaseline(row) ? ".faint" : hasWinner && row.leads ? ".winner" : "",
  }));
  const sizes = unique(main.map((row) => row.n));
  const toList = () => document.getElementById("left-out-heading")?.scrollIntoView();
  return el(
    bars.length > MOST_IN_A_CHART ? "article.card.contest.tall" : "article.card.contest",
    {},
    el("h2", {}, el("a", { href: contest.href }, breakable(contest.label))),
    el("p.verdict", {}, contest.verdict ?? verdictOn(main)),
    el(
      "p.small.muted",
      {},
      present([contest.measure, sizes.length === 1 && sizes[0] && counted(sizes[0], "case")]).join(" · "),
      contest.caveat && [" ", el("span.tag.warn", {}, contest.caveat)],
    ),
    bars.length > 0 && barChart(bars, barScale(all, !contest.plain)),
    el(
      "p.small.more",
      {},
      all.length > shown.length && el("a", { href: contest.href }, `All ${all.length} in this ranking`),
      contest.links,
      others.length > 0 &&
        el("button.quiet", { type: "button", onclick: toList }, `${counted(others.length, "run")} not in this ranking`),
    ),
  );
}

function contestColumn(contest, index) {
  const best = (model) => contest.main.find((row) => row.name === model.name);
  const status = (model) => contest.others.find((row) => row.name === model.name && !row.isElsewhere)?.status;
  const scoreOf = (model) => best(model) && withCount(best(model).score, best(model).n ?? best(model).score[3]);
  const place = (model) => best(model) && (best(model).place ?? rankOf(best(model), contest.main));
  const column = scoreColumn(`c${index}`, contest.label, scoreOf, status);
  return {
    ...column,
    csv: [
      ...column.csv,
      [`${contest.label} n`, (model) => scoreOf(model)?.[3]],
      [`${contest.label} rank`, place],
      [`${contest.label} options`, (model) => best(model)?.variant, OPTIONAL],
    ],
    draw: (model) =>
      best(model)
        ? el(
            "a.plain",
            { href: contest.href },
            figure(scoreOf(model)),
            best(model).variant && el("div.variant", {}, best(model).variant),
            place(model) && el("span.tag", {}, place(model)),
          )
        : column.draw(model),
    style: ".wrap",
    note: present([contest.measure, contest.caveat]).join("; "),
  };
}

function overviewTable(id, title, contests) {
  const rowsOf = (contest) => [...contest.main, ...contest.others.filter((row) => !row.isElsewhere)];
  const shown = contests.filter((contest) => rowsOf(contest).length);
  const models = [...groupBy(shown.flatMap(rowsOf), (row) => row.name).values()]
    .map(([{ name, kind }]) => ({ name, kind }))
    .sort((a, b) => isBaseline(a) - isBaseline(b) || a.name.localeCompare(b.name));
  const facts =
    "Where a model ran with several settings, this is its best in the ranking. Scores of different tasks do not compare.";
  const columns = [MODEL_COLUMN, ...shown.map(contestColumn)];
  return (
    shown.length > 0 && [
      el("h2", {}, title),
      sortable({ id, label: title, rows: models.filter(matchesSearch), columns, facts }),
    ]
  );
}

function leftOutTable(contests) {
  const rows = contests.flatMap(({ others, task, href }) => others.map((row) => ({ ...row, task, href })));
  return unrankedTable(
    "left-out",
    rows.filter(matchesSearch),
    el("h2", { id: "left-out-heading" }, "Not in these rankings"),
  );
}

function drawOverview(main) {
  const contests = BOARD.pages.flatMap(contestsOf),
    results = el("div");
  const isOtherTask = (contest) => contest.page.id === "tasks";
  const anyOwn = contests.some((contest) => contest.main.length || contest.others.length);
  const notices = BOARD.pages
    .filter((page) => page.link)
    .map((page) => el("p.small.muted.apart", {}, page.notice, " ", el("a", { href: page.link }, page.title)));
  main.append(
    ...present([
      el("h1", {}, BOARD.title),
      el(
        "p.muted",
        {},
        "Bars are scores, and their lines 95% intervals. A winner is named only where no other model ties.",
      ),
      el("div.cards", {}, contests.map(contestCard)),
      anyOwn && el("div.controls.apart", {}, searchField()),
      results,
      notices,
    ]),
  );
  state.draw = () =>
    results.replaceChildren(
      ...present([
        overviewTable(
          "overview",
          "Models across benchmarks",
          contests.filter((each) => !isOtherTask(each)),
        ),
        overviewTable("overview-tasks", "Models across other tasks", contests.filter(isOtherTask)),
        leftOutTable(contests),
      ]),
    );
}

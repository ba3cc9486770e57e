// The overview: models across tasks, and a card for each page.
"use strict";

// A task's main ranking with the rows that stand apart from it, and one more for each other hospital's cases.
function sectionContests(page, section) {
  const own = (table) => rankedRows(table).filter((row) => !isPublished(row));
  const ownColumn = (table, index) => index === 0 || (table.site && table.reasons.join() === "other cases");
  const apart = section.tables.filter((table, index) => !ownColumn(table, index)).flatMap(own);
  const name =
    page.id === "tasks" ? section.title : page.sections.length > 1 ? `${page.title}: ${section.title}` : page.title;
  return section.tables.filter(ownColumn).map((table, index) => {
    const site = severalSites(section) && table.site ? `, ${table.site}` : "";
    return {
      page,
      label: name + site,
      part: section.title + site,
      plain: table.plain.includes(table.primary),
      main: own(table),
      apart: index ? [] : apart,
      measure: titleOf(table, table.primary).label,
      caveat: index ? "" : unique(table.reasons.map((reason) => reason.split(/[:,] /)[0])).join(", "),
      href: `${page.id}.html`,
    };
  });
}

const contestsOfSections = (page, sections) => sections.flatMap((section) => sectionContests(page, section));
const contests = (page) => OWN_PAGES.get(page.id)?.contests?.(page) ?? contestsOfSections(page, page.sections);

function overviewTable(id, all) {
  const own = (contest) => [...contest.main, ...contest.apart].filter((row) => !isPublished(row));
  const shown = all.filter((contest) => own(contest).length);
  const models = [...groupBy(shown.flatMap(own), (row) => row.name).values()].map(([{ name, kind }]) => ({
    name,
    kind,
  }));
  const column = (contest, index) => {
    const best = (model) => own(contest).find((row) => row.name === model.name);
    const scoreOf = (model) => best(model) && withCount(best(model).score, best(model).n);
    const place = (model) => {
      const row = best(model);
      if (!contest.main.includes(row)) return row && "ranked apart";
      return row.places && contest.main.length > 1
        ? `${isTied(row) ? "tied" : "rank"} ${placeText(row)} of ${contest.main.length}`
        : "";
    };
    const draw = (model) =>
      best(model)
        ? [
            el("a.plain", { href: contest.href, title: best(model).variant }, figure(scoreOf(model))),
            place(model) && el(contest.main.includes(best(model)) ? "span.tag" : "span.tag.warn", {}, place(model)),
          ]
        : figure(null);
    const plain = scoreColumn(`c${index}`, contest.label, scoreOf);
    return {
      ...plain,
      csv: [...plain.csv, [`${contest.label} n`, (model) => best(model)?.n], [`${contest.label} rank`, place]],
      draw,
      style: ".wrap",
      note: present([contest.measure, contest.caveat]).join("; "),
    };
  };
  models.sort((a, b) => (a.kind === "baseline") - (b.kind === "baseline") || a.name.localeCompare(b.name));
  const facts =
    "Where a model ran with several settings, this is its best in the main ranking. Scores of different tasks do not compare.";
  return (
    shown.length > 0 &&
    sortable({
      id,
      label: "Models across tasks",
      rows: models.filter(matchesSearch),
      columns: [MODEL_COLUMN, ...shown.map(column)],
      facts,
    })
  );
}

function pageCard(page, own) {
  const first = own[0],
    top = first && barScale(first.main, !first.plain);
  const leader = (row) =>
    el(
      "tr",
      {},
      el("td.rank", {}, placeText(row)),
      modelCell(row, "td"),
      el("td.number", {}, figure(row.score, false), bar(row.score, top)),
    );
  return el(
    "article.card",
    {},
    el("h2", {}, el("a", { href: first?.href ?? `${page.id}.html` }, page.title)),
    el("p.small.muted", {}, page.about),
    !first && el("p.small", {}, "No run is complete yet."),
    first && [
      el(
        "div.legend",
        {},
        present([first.part, first.measure, first.main[0].n && `n ${whole(first.main[0].n)}`, first.caveat]).join(
          " · ",
        ),
      ),
      el("table.leaders", {}, el("tbody", {}, first.main.slice(0, 3).map(leader))),
    ],
  );
}

function drawOverview(main) {
  const byPage = new Map(BOARD.pages.map((page) => [page, contests(page)])),
    all = [...byPage.values()].flat(),
    results = el("div");
  const [benchmarks, others] = [
    all.filter((each) => each.page.id !== "tasks"),
    all.filter((each) => each.page.id === "tasks"),
  ];
  const cards = el(
    "div.cards",
    {},
    [...byPage].map(([page, own]) => pageCard(page, own)),
  );
  const anyOwn = all.some((contest) => contest.main.some((row) => !isPublished(row)));
  const intro = [el("h1", {}, BOARD.title), el("p.muted", {}, "How well language models and agents do clinical work.")];
  main.append(
    ...present([
      intro,
      anyOwn && el("div.controls", {}, searchField()),
      results,
      anyOwn && el("h2", {}, "Leaders"),
      cards,
    ]),
  );
  const titled = (title, table) => table && [el("h2", {}, title), table];
  state.draw = () =>
    results.replaceChildren(
      ...present([
        titled("Models across benchmarks", overviewTable("overview", benchmarks)),
        titled("Models across other tasks", overviewTable("overview-tasks", others)),
      ]),
    );
  const notices = BOARD.pages
    .filter((page) => page.link)
    .map((page) => el("p.small.muted.apart", {}, page.notice, " ", el("a", { href: page.link }, page.title)));
  main.append(...notices);
}

// BRIDGE in the overview: a contest for each board. With published rows, a run's rank is its place among them.
"use strict";

const PUBLISHED_IN_A_CHART = 3;

const bridgeLink = (chosen) => `bridge.html#${new URLSearchParams(chosen)}`;

// One row for each system, however many of its tasks are unranked.
function unrankedSystems(page, board) {
  const own = page.unranked.filter((row) => row.board === board);
  return [...groupBy(own, (row) => `${fullName(row)} ${row.site}`).values()].map(([first, ...rest]) => {
    const { name, kind, variant, site, status } = first;
    const more = rest.length ? ` BRIDGE's page gives the reasons for ${counted(rest.length, "more task")}.` : "";
    return { name, kind, variant, site, status, reason: `${first.task}: ${first.reason}${more}` };
  });
}

function publishedAlone(published, tasks) {
  const rows = ranked(standings(published, tasks).main);
  const best = rows.filter((row) => row.places[0] === 1);
  return {
    chart: rows.slice(0, MOST_IN_A_CHART),
    verdict: [
      namesOf(best),
      ` ${best.length > 1 ? "have" : "has"} the highest published score. No intervals were published.`,
    ],
  };
}

function besidePublished(rows, published, tasks) {
  const main = rows.map((row) => {
    const among = placeAmong(published, row.score, tasks);
    return { ...row, among, place: placeAmongText(among) };
  });
  const best = main.find((row) => !isBaseline(row)) ?? main[0],
    { place, reach, of } = best.among;
  const leaders = ranked(standings(published, tasks).main).slice(0, PUBLISHED_IN_A_CHART);
  const own = main.filter((row, index) => index < MOST_IN_A_CHART || isBaseline(row));
  return {
    main,
    chart: [...leaders, ...own].map((row) => ({ ...row, chartRank: "" })).sort((a, b) => b.score[0] - a.score[0]),
    verdict: [
      namesOf([best]),
      ` is ${ordinal(place)} of ${of} beside BRIDGE's ${of - 1} published models`,
      reach[0] < reach[1] ? `, and could be ${ordinal(reach[0])} to ${ordinal(reach[1])}. ` : ". ",
      best.caveat && `That is only a guide (${REASONS[best.caveat]}). `,
      main.length > 1 && el("span.among-runs", {}, "Among the runs here: ", verdictOn(main)),
    ],
  };
}

function bridgeContest(page, board) {
  const published = systemsOn(page, board, "paper").filter(isPublished);
  // Published scores follow the paper rules, so only those can place a run among them.
  const rules = published.length ? "paper" : "corrected";
  const own = systemsOn(page, board, rules).filter((system) => !isPublished(system));
  const widest = widestOf(own.length ? own : published, page.tasks),
    tasks = widest ? tasksOf(widest, page.tasks) : [];
  const { main, apart, lacking } = standings(own, tasks, published.length > 0);
  const withPlace = (row, over) => {
    const among = published.length > 0 && placeAmong(published, row.score, over);
    return among ? ` There it is ${placeAmongText(among)}.` : "";
  };
  const others = [
    ...notYetShown(main, apart.flat()).map((row) => ({
      ...row,
      status: "ranked apart",
      reason: `Ranked apart: ${REASONS[row.caveat]}.`,
    })),
    ...lacking.map((system) => {
      const row = lackingRow(system, tasks);
      return { ...row, reason: row.reason + (row.score ? withPlace(row, tasksOf(system, tasks)) : "") };
    }),
    ...unrankedSystems(page, board),
  ];
  const label = `BRIDGE: ${page.boards[board]}`;
  const contest = {
    page,
    label,
    task: label,
    main: ranked(main),
    others,
    measure: widest && `Mean of ${tasks.length} of ${counted(page.tasks.length, "task")}, ${rules} rules`,
    caveat: main[0]?.caveat && REASONS[main[0].caveat],
    href: bridgeLink({ board, rules, ...(own.length && published.length && { scope: fullName(widest) }) }),
  };
  if (!published.length) return contest;
  const links = [
    el("a", { href: contest.href }, `All ${published.length} published models`),
    own.length > 0 &&
      el("a", { href: bridgeLink({ board, rules: "corrected" }) }, "The runs alone, by corrected rules"),
  ];
  if (main.length) return { ...contest, links, ...besidePublished(contest.main, published, tasks) };
  return { ...contest, links, ...publishedAlone(published, tasks) };
}

function bridgeContests(page) {
  const own = page.systems.filter((system) => !isPublished(system));
  const models = own.filter((system) => !isBaseline(system));
  // A baseline stands on each board that has a model, and so needs none of its own.
  const rows = [...(models.length ? models : own), ...page.unranked];
  const boards = unique((rows.length ? rows : page.systems).map((row) => row.board));
  return Object.keys(page.boards)
    .filter((board) => boards.includes(board))
    .map((board) => bridgeContest(page, board));
}

OWN_PAGES.set("bridge", { draw: drawBridge, contests: bridgeContests });

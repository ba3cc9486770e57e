// BRIDGE's means over any choice of tasks, and which systems may rank together on them.
"use strict";

// Tasks are independent samples, so their distances to each bound add in squares.
function meanOver(system, tasks) {
  const scores = tasks.map((task) => system.cells[task.name]?.score);
  if (!scores.length || scores.includes(undefined)) return null;
  const mean = sum(scores.map((score) => score[0])) / scores.length;
  if (isPublished(system)) return [mean];
  const reach = (side) => Math.hypot(...scores.map((score) => score[side] - score[0])) / scores.length;
  return [mean, mean - reach(1), mean + reach(2), sum(scores.map((score) => score[3]))];
}

function gainOver(after, before) {
  if (!after || !before) return null;
  const gain = after[0] - before[0];
  if (!hasInterval(after)) return [gain];
  return [
    gain,
    gain - Math.hypot(after[0] - after[1], before[2] - before[0]),
    gain + Math.hypot(after[2] - after[0], before[0] - before[1]),
  ];
}

const tasksOf = (system, tasks) => tasks.filter((task) => task.name in system.cells);

// Each task weighs the same in the mean, and so in the share of unanswered cases and the best score.
function unansweredOver(cells) {
  const unanswered = {};
  for (const [way, count] of cells.flatMap((cell) => Object.entries(cell.unanswered)))
    unanswered[way] = (unanswered[way] ?? 0) + count;
  const bests = cells.map((cell) => (unansweredCount(cell) ? cell.best : cell.score[0]));
  return {
    unanswered,
    unansweredShare: sum(cells.map((cell) => cell.unansweredShare)) / cells.length,
    best: bests.includes(null) ? null : sum(bests) / cells.length,
  };
}

function scoredOn(system, tasks, besidePublished, latestScoring) {
  const score = meanOver(system, tasks),
    cells = tasks.map((task) => system.cells[task.name]);
  if (isPublished(system)) return { ...system, score, terms: "" };
  const any = (flag) => cells.some((cell) => cell[flag]);
  const caveats = {
    oracle: any("oracle"),
    partial: any("partial"),
    "earlier scoring": system.scoringVersion < latestScoring,
    reader: system.reader,
    "fewer cases": besidePublished && any("fewer"),
  };
  const caveat = Object.keys(caveats).find((name) => caveats[name]) ?? "";
  const cost = cells.every((cell) => cell.cost != null)
    ? (1000 * sum(cells.map((cell) => cell.cost))) / score[3]
    : null;
  return {
    ...system,
    score,
    n: score[3],
    ...unansweredOver(cells),
    readByReader: sum(cells.map((cell) => cell.readByReader)),
    cost,
    caveat,
    terms: cells.map((cell) => cell.terms).join(),
  };
}

const REASONS = {
  oracle: "oracle: it had help from the test labels",
  partial: "partial: not all the cases were run",
  "earlier scoring": "an earlier version of Bedside's scoring",
  reader: "with a reader, which read the replies that the rules could not",
  "fewer cases": "fewer cases than the published models had",
  "": "other cases, or another version of a task",
};

// Classifiers join each group of language models on their cases, whether or not those had a reader.
function rankingGroups(rows) {
  const groupsOf = (some) => [...groupBy(some, (row) => [row.terms, row.caveat, row.reader].join()).values()];
  const classifiers = rows.filter(isClassifier);
  const joined = groupsOf(rows.filter((row) => !isClassifier(row))).map((group) => [
    ...group,
    ...classifiers.filter((row) => row.terms === group[0].terms),
  ]);
  return [...joined, ...groupsOf(classifiers.filter((row) => !joined.some((group) => group.includes(row))))];
}

function lackingRow(system, tasks) {
  const own = tasksOf(system, tasks),
    score = meanOver(system, own);
  const reason = `Partial: it has ${own.length} of the ${counted(tasks.length, "task")}.`;
  return { ...system, score: score?.slice(0, 3), n: score?.[3], status: "partial", reason };
}

// A run's place among the published models that have these tasks, and the places that its interval reaches.
function placeAmong(published, score, tasks) {
  const theirs = present(published.map((other) => meanOver(other, tasks)?.[0])).map((mean) => +fixed(mean));
  const above = (value) => theirs.filter((other) => other > +fixed(value)).length;
  const notBelow = theirs.filter((other) => other >= +fixed(score[1])).length;
  return { place: 1 + above(score[0]), reach: [1 + above(score[2]), 1 + notBelow], of: theirs.length + 1 };
}

const tiedText = ({ reach }) => reach[0] < reach[1] && `tied ${reach.join("–")}`;
const placeAmongText = (among) => present([`${among.place} of ${among.of}`, tiedText(among)]).join(", ");

// The main ranking, those that stand apart, and the systems that lack a task.
function standings(systems, tasks, besidePublished = systems.some(isPublished)) {
  const complete = (system) => tasks.length > 0 && tasksOf(system, tasks).length === tasks.length;
  const latestScoring = Math.max(...systems.filter(complete).map((system) => system.scoringVersion ?? 0));
  const rows = systems.filter(complete).map((system) => scoredOn(system, tasks, besidePublished, latestScoring));
  const published = rows.filter(isPublished);
  const onlyBaselines = (group) => group.every(isBaseline);
  const groups = rankingGroups(rows.filter((row) => !isPublished(row)));
  groups.sort((a, b) => onlyBaselines(a) - onlyBaselines(b) || !!a[0].caveat - !!b[0].caveat || b.length - a.length);
  const joins = groups.length > 0 && !(published.length && groups[0][0].caveat);
  return {
    main: [...(joins ? groups[0] : []), ...published],
    apart: groups.slice(joins ? 1 : 0),
    lacking: systems.filter((system) => !complete(system)),
  };
}

// A baseline takes no prompt, so it also stands on each other board that has a run and no baseline of its name.
function systemsOn(page, board, rules) {
  const alike = page.systems.filter((system) => system.rules === rules),
    here = alike.filter((system) => system.board === board);
  if (here.every(isPublished)) return here;
  const isMissing = (system) => isBaseline(system) && !here.some((other) => other.name === system.name);
  return [...here, ...[...groupBy(alike.filter(isMissing), fullName).values()].map(([first]) => first)];
}

// Only systems with all the tasks are ranked, so the widest sets them; a trial run or a baseline does so last.
function widestOf(systems, tasks) {
  const isTrial = (system) => isBaseline(system) || Object.values(system.cells).some((cell) => cell.partial);
  const width = (system) => tasksOf(system, tasks).length;
  return systems.filter(width).sort((a, b) => isTrial(a) - isTrial(b) || width(b) - width(a))[0];
}

function bridgeView(page, chosen = {}, passes = () => true) {
  const has = (key, value) => page.systems.some((system) => system[key] === value);
  const boards = Object.keys(page.boards);
  const own = page.systems.filter((system) => !isPublished(system));
  const deciding = [own.filter((system) => !isBaseline(system)), own, page.systems].find((some) => some.length) ?? [];
  const board = boards.includes(chosen.board)
    ? chosen.board
    : (boards.find((each) => deciding.some((system) => system.board === each)) ?? boards[0]);
  const rules = ["paper", "corrected"].includes(chosen.rules)
    ? chosen.rules
    : has("kind", "published")
      ? "paper"
      : "corrected";
  const systems = systemsOn(page, board, rules);
  const scope = systems.find((system) => !isPublished(system) && fullName(system) === chosen.scope);
  const wanted = page.tasks.filter(passes),
    widest = widestOf(systems, wanted);
  return { board, rules, systems, scope, tasks: scope || widest ? tasksOf(scope ?? widest, wanted) : [] };
}

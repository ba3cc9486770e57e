// BRIDGE's page: its controls and its rankings.
"use strict";

const BASES = { paper: "paper rules, with the random fallback's expected share", corrected: "corrected rules" };

function bridgeTable(id, rows, tasks, facts) {
  const text = (key, label) => ({
    ...plainColumn(key, label, (row) => row[key]),
    number: false,
    rising: true,
    style: ".about",
  });
  const byTask = tasks.map((task) => ({
    ...scoreColumn(task.name, task.name, (row) => row.cells[task.name].score),
    style: ".wrap",
  }));
  const about = [
    plainColumn("size", "Size (B)", (row) => row.size),
    text("domain", "Domain"),
    text("accessibility", "Accessibility"),
    text("licence", "Licence"),
  ];
  const known = about.filter((column) => rows.some((row) => column.value(row) != null)),
    each = state.get("tasks") === "1";
  return leaderboard({
    id,
    facts,
    label: "BRIDGE's ranking",
    scoreLabel: "Mean score",
    all: rows,
    rows: rows.filter(passesModelFilters),
    columns: each ? byTask : known,
    forCsv: each ? known : byTask,
  });
}

// It is of the paper rules whichever are chosen, since the published scores are.
function amongPublished(page, view, tasks) {
  const systems = systemsOn(page, view.board, "paper"),
    published = systems.filter(isPublished);
  if (!published.length) return null;
  const rows = systems
    .filter((system) => !isPublished(system) && tasksOf(system, tasks).length)
    .map((system) => {
      const shared = tasksOf(system, tasks),
        row = scoredOn(system, shared, true);
      return { ...row, shared: shared.length, ...placeAmong(published, row.score, shared) };
    })
    .sort((a, b) => a.place - b.place);
  if (!rows.length) return null;
  const place = {
    ...plainColumn("place", "Place", (row) => row.place),
    rising: true,
    draw: (row) => [el("span.value", {}, `${row.place} of ${row.of}`), " ", el("span.interval", {}, tiedText(row))],
    csv: [
      ["Place", (row) => row.place],
      ["Of", (row) => row.of],
      ["Place from", (row) => row.reach[0]],
      ["Place to", (row) => row.reach[1]],
    ],
  };
  const scope = (row) =>
    toggle("Rank on these tasks", `scope.${fullName(row)}`, view.scope?.cells === row.cells, {
      scope: view.scope?.cells !== row.cells && fullName(row),
      rules: "paper",
    });
  const columns = [
    MODEL_COLUMN,
    place,
    scoreColumn("score", "Mean score", (row) => row.score),
    plainColumn("shared", "Tasks", (row) => row.shared),
    { key: "scope", label: "Ranking below", value: () => 0, draw: scope, csv: [] },
  ];
  const facts =
    "By the paper rules, each over the tasks that both have. With fewer cases than theirs, the place is only a guide.";
  return [
    el("h2", {}, "Among the published models"),
    sortable({
      id: "among",
      label: "Places among the published models",
      rows: rows.filter(passesModelFilters),
      columns,
      facts,
    }),
  ];
}

function bridgeResults(page, view) {
  const { tasks } = view;
  const incomplete = unrankedTable("incomplete", page.unranked.filter(matchesSearch));
  if (!view.systems.length)
    return [el("p.notice", {}, "No model has scores on this board under these rules."), incomplete];
  if (!tasks.length) return el("p.notice", {}, "No task that was run passes all of these filters.");
  const { main, apart, lacking } = standings(view.systems, tasks);
  // The model whose tasks were chosen is shown in its place, even where it may not be ranked.
  const isChosen = (row) => row.cells === view.scope?.cells;
  const guests = main.some(isChosen) ? [] : apart.flat().filter(isChosen).slice(0, 1);
  const rows = ranked([...main, ...guests], (row) => !guests.includes(row)),
    visible = rows.filter(passesModelFilters);
  const facts = present([
    `${tasks.length} of ${page.tasks.length} tasks`,
    `${visible.length} of ${counted(rows.length, "model")}`,
    BASES[view.rules],
    main[0]?.caveat && REASONS[main[0].caveat],
  ]).join(" · ");
  const missing = lacking.filter(passesModelFilters).map((system) => lackingRow(system, tasks));
  return [
    amongPublished(page, view, page.tasks.filter(passesTaskFilters)),
    el("h2", { "aria-live": "polite" }, `${page.boards[view.board]} ranking`),
    bridgeTable("bridge", rows, tasks, facts),
    apart.map((group, index) => [
      el("h3", {}, `Ranked apart: ${REASONS[group[0].caveat]}`),
      bridgeTable(`apart-${index}`, ranked(group), tasks),
    ]),
    unrankedTable("partial", missing),
    incomplete,
    visible.length > 0 && [
      heatMap("language", "By language", visible, tasks, view.rules),
      heatMap("type", "By task type", visible, tasks, view.rules),
      plots(visible),
    ],
    gains(page, view, tasks),
  ];
}

function drawBridge(page, main) {
  const taskMenus = Object.entries(TASK_FILTERS).map(([key, label]) =>
    filterMenu(key, label, facetCounts(page.tasks, key)),
  );
  const modelMenus = Object.entries(MODEL_FILTERS).map(([key, [label, valueOf, values]]) =>
    filterMenu(
      key,
      label,
      unique([...values, ...page.systems.map(valueOf)]).map((value) => [value]),
    ),
  );
  const search = searchField(),
    choices = el("div.controls"),
    results = el("div");
  const keys = ["q", "scope", ...Object.keys(TASK_FILTERS), ...Object.keys(MODEL_FILTERS)];
  const clear = el(
    "button.quiet",
    {
      type: "button",
      onclick: () => (
        (search.value = ""),
        state.set(Object.fromEntries(keys.map((key) => [key, null]))),
        search.focus()
      ),
    },
    "Clear filters",
  );
  const row = (label, ...controls) =>
    el("div.controls", { role: "group", "aria-label": `${label} filters` }, el("span.legend", {}, label), controls);
  main.append(
    choices,
    // On a phone they would push the ranking off the screen.
    el(
      "details.card.filters",
      { open: root.clientWidth > 700 || keys.some((key) => key !== "scope" && state.get(key)) },
      el("summary", {}, "Filters and search"),
      row("Tasks", taskMenus),
      row("Models", search, modelMenus, clear),
    ),
    results,
  );
  state.draw = () => {
    const view = bridgeView(page, Object.fromEntries(state.values), passesTaskFilters),
      each = state.get("tasks") === "1";
    const own = view.systems.filter((system) => !isPublished(system));
    const scopes = [
      el("option", { value: "" }, "The most tasks that a model has"),
      own.map((system) =>
        el("option", { value: fullName(system), selected: system === view.scope }, `Tasks of ${fullName(system)}`),
      ),
    ];
    choices.replaceChildren(
      ...present([
        el(
          "div.tabs",
          { role: "group", "aria-label": "Board" },
          Object.entries(page.boards).map(([board, name]) =>
            toggle(name, `board.${board}`, board === view.board, { board }),
          ),
        ),
        page.systems.some((system) => !isPublished(system)) &&
          el(
            "div.tabs",
            { role: "group", "aria-label": "Rules" },
            ["corrected", "paper"].map((rules) =>
              toggle(`${nameOf(rules)} rules`, `rules.${rules}`, rules === view.rules, { rules }),
            ),
          ),
        own.length > 0 &&
          el(
            "select",
            {
              "data-key": "scope",
              "aria-label": "Tasks to rank on",
              onchange: (event) => state.set({ scope: event.target.value }),
            },
            scopes,
          ),
        toggle("Show each task", "tasks", each, { tasks: !each && "1" }),
      ]),
    );
    [...taskMenus, ...modelMenus].forEach((menu) => menu.refresh());
    clear.hidden = !keys.some((key) => state.get(key));
    results.replaceChildren(...present([bridgeResults(page, view)]));
  };
}

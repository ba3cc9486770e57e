// Bar charts, forest plots, scatter plots and gains. Shape as well as colour tells a published model from one of ours.
"use strict";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 270, 36, 16, 14, 40];

function roundTicks(low, high) {
  const rough = (high - low) / 6,
    power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
  const first = Math.floor(low / step),
    last = Math.ceil(high / step);
  return Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(10));
}

// Lines of a label, a figure and a bar, above an axis. Each has a `score`, or else a `status`.
function intervalChart(kind, lines, ticks) {
  const [bottom, top] = [ticks[0], ticks.at(-1)];
  const line = ({ rank, label, score, status, style }) =>
    el(
      `li${style}`,
      {},
      el("div.who", {}, rank && el("span.rank", {}, rank), el("div", {}, label)),
      el("div.number", {}, score ? figure(score, false) : statusWord(status)),
      score && bar(score, top, null, bottom),
    );
  const tick = (value) => el("span", { "--at": `${(100 * (value - bottom)) / (top - bottom)}%` }, String(value));
  return [el(`ol.chart.${kind}`, {}, lines.map(line)), el("div.axis", { "aria-hidden": "true" }, ticks.map(tick))];
}

const forestPlot = (lines, ticks) => intervalChart("dots", lines, ticks);

// A bar from 0 cannot show a negative score, so those get dots.
function barChart(lines, top) {
  if (lines.every(({ score }) => score[0] >= 0)) return intervalChart("bars", lines, roundTicks(0, top));
  return forestPlot(lines, roundTicks(Math.min(...lines.map(({ score }) => score[1])), Math.max(top, 0)));
}

const AXES = {
  log: {
    place: Math.log10,
    ticks(low, high) {
      const first = Math.floor(Math.log10(low) - 1e-9),
        last = Math.ceil(Math.log10(high) + 1e-9);
      return Array.from({ length: last - first + 1 }, (_, index) => 10 ** (first + index));
    },
    text: (value) => (+value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 }),
  },
  date: {
    place: (time) => time,
    ticks(low, high) {
      const first = new Date(low).getUTCFullYear(),
        last = new Date(high).getUTCFullYear() + 1;
      return Array.from({ length: last - first + 1 }, (_, index) => Date.UTC(first + index, 0));
    },
    text: (time) =>
      new Date(time)
        .toISOString()
        .slice(0, 10)
        .replace(/-01-01$/, ""),
  },
};

function scatter({ title, axis, unit, points, valueOf }) {
  const { place, ticks, text } = AXES[axis];
  const xs = ticks(Math.min(...points.map(valueOf)), Math.max(...points.map(valueOf)));
  const ys = roundTicks(0, Math.max(...points.map((row) => row.score[2] ?? row.score[0]), 1));
  const x = (value) =>
    LEFT + ((WIDTH - LEFT - RIGHT) * (place(value) - place(xs[0]))) / (place(xs.at(-1)) - place(xs[0]));
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * value) / ys.at(-1);
  const readout = el("p.small.muted.readout", { "aria-live": "polite" }, "Point at a model to name it.");
  const labelled = [];
  const point = (row) => {
    const [left, top] = [x(valueOf(row)), y(row.score[0])],
      onRight = left > WIDTH * 0.6;
    const said = `${fullName(row)}: ${fixed(row.score[0])} at ${text(valueOf(row))}`;
    const named = !isPublished(row) && labelled.every((other) => Math.abs(other - top) > 12) && labelled.push(top);
    const show = () => (readout.textContent = said);
    return el(
      isPublished(row) ? "g.point.published" : "g.point",
      { onpointerenter: show, onclick: show },
      el("title", {}, said),
      hasInterval(row.score) && el("line", { x1: left, x2: left, y1: y(row.score[1]), y2: y(row.score[2]) }),
      isPublished(row)
        ? el("circle", { cx: left, cy: top, r: 3.5 })
        : el("rect", { x: left - 4, y: top - 4, width: 8, height: 8 }),
      named &&
        el(
          "text",
          { x: left + (onRight ? -8 : 8), y: top + 4, "text-anchor": onRight ? "end" : "start" },
          row.name.split("/").at(-1).slice(0, 26),
        ),
    );
  };
  const plot = el(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `${title}, for ${counted(points.length, "model")}`,
    },
    ys.map((tick) =>
      el(
        "g.grid",
        {},
        el("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(tick), y2: y(tick) }),
        el("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, String(tick)),
      ),
    ),
    xs.map((tick) =>
      el("g.grid", {}, el("text", { x: x(tick), y: HEIGHT - BOTTOM + 16, "text-anchor": "middle" }, text(tick))),
    ),
    el("g.grid", {}, el("text", { x: (LEFT + WIDTH - RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, unit)),
    points.filter(isPublished).map(point),
    points.filter((row) => !isPublished(row)).map(point),
  );
  return el("figure.card", {}, el("figcaption", {}, title), plot, readout);
}

// A bar to either side of zero.
function gainBar(score, reach) {
  const at = (value) => `${50 + (50 * value) / reach}%`;
  const span = {
    "--from": at(Math.min(0, score[0])),
    "--to": at(Math.max(0, score[0])),
    "--low": at(score[1] ?? 0),
    "--high": at(score[2] ?? 0),
  };
  return el(
    score[0] < 0 ? "span.bar.gain.loss" : "span.bar.gain",
    { ...span, "aria-hidden": "true" },
    el("span.fill"),
    hasInterval(score) && el("span.whisker"),
    el("span.line", { "--at": "50%" }),
  );
}

function gainColumn(key, label, scoreOf, reach) {
  const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
  const draw = (score) =>
    el(
      "div",
      {},
      el(
        "span",
        {},
        el("span.value", {}, signed(score[0], 2)),
        " ",
        hasInterval(score) && el("span.interval", {}, `${signed(score[1], 1)} to ${signed(score[2], 1)}`),
      ),
      gainBar(score, reach),
    );
  return {
    ...scoreColumn(key, label, scoreOf),
    number: false,
    style: ".score",
    draw: (row) => (scoreOf(row) ? draw(scoreOf(row)) : figure(null)),
  };
}

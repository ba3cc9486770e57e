// Elements, the state in the address, and the theme. Text only ever enters a page as a text node.
"use strict";

const SVG_TAGS = new Set(["svg", "g", "line", "circle", "rect", "text", "title"]);

function el(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (items) => items.flat(Infinity).filter((item) => item != null && item !== false && item !== "");
const unique = (items) => [...new Set(items)];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const whole = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

const LONGEST_UNBROKEN = 22;

// A name that wraps only after a slash, a hyphen, an underscore or a space, and not at all if it is one short word.
function breakable(name) {
  if (name.length <= LONGEST_UNBROKEN && /^[!-~]*$/.test(name)) return el("span.unbroken", {}, name);
  return name.split(/(?<=[/_-])/).map((part, index) => [index > 0 && el("wbr"), part]);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

const state = {
  values: new URLSearchParams(location.hash.slice(1)),
  draw() {},
  get: (key) => state.values.get(key),
  all: (key) => state.values.getAll(key),
  set(changes) {
    for (const [key, value] of Object.entries(changes)) {
      state.values.delete(key);
      for (const each of present([value])) state.values.append(key, each);
    }
    history.replaceState(null, "", `#${state.values}`);
    // Drawing replaces the controls, and neither the keyboard nor a wide table may lose its place.
    const focused = document.activeElement?.dataset.key;
    const frames = () => [...document.querySelectorAll(".scroll")];
    const places = new Map(frames().map((frame) => [frame.firstChild.id, frame.scrollLeft]));
    state.draw();
    for (const frame of frames())
      if (places.get(frame.firstChild.id)) frame.scrollLeft = places.get(frame.firstChild.id);
    if (focused)
      [...document.querySelectorAll("[data-key]")]
        .find((node) => node.dataset.key === focused)
        ?.focus({ preventScroll: true });
  },
};
addEventListener("hashchange", () => {
  state.values = new URLSearchParams(location.hash.slice(1));
  state.draw();
});

function toggle(label, key, pressed, changes) {
  return el(
    "button",
    { type: "button", "data-key": key, "aria-pressed": String(pressed), onclick: () => state.set(changes) },
    label,
  );
}

// Made once and kept, since a new field would lose the caret.
function searchField() {
  const field = el("input", {
    type: "search",
    placeholder: "Search models",
    "aria-label": "Search models",
    oninput: () => state.set({ q: field.value }),
  });
  addEventListener("hashchange", () => (field.value = state.get("q") ?? ""));
  field.value = state.get("q") ?? "";
  return field;
}

function matchesSearch(row) {
  const text = `${row.name} ${row.variant ?? ""}`.toLowerCase();
  const alternatives = (state.get("q") ?? "")
    .toLowerCase()
    .split(/[;,]/)
    .filter((each) => each.trim());
  return !alternatives.length || alternatives.some((each) => each.split(/\s+/).every((word) => text.includes(word)));
}

function rememberedTheme(theme) {
  try {
    if (theme) localStorage.setItem("bedside-theme", theme);
    return localStorage.getItem("bedside-theme");
  } catch {
    return theme;
  }
}

const root = document.documentElement;
if (rememberedTheme()) root.dataset.theme = rememberedTheme();
addEventListener("DOMContentLoaded", () => {
  const button = document.getElementById("theme");
  const other = () =>
    (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark"
      ? "light"
      : "dark";
  const label = () => (button.textContent = other() === "dark" ? "Dark" : "Light");
  button.addEventListener("click", () => ((root.dataset.theme = rememberedTheme(other())), label()));
  label();
  document.getElementById("skip").addEventListener("click", () => document.querySelector("main").focus());
});

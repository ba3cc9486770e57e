// Every page works without this. It keeps pages live, applies filters at once, and adds keys and the theme switch.
"use strict";

const THEME = "bedside-theme";
const KEYS = { j: "a[rel=next]", k: "a[rel=prev]", u: "a[rel=up]" };
const RETRY_MS = 5000;
const TYPING_MS = 400;

let timer;
let latest = 0;
let shown;

function storedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem(THEME, chosen);
    return localStorage.getItem(THEME);
  } catch {
    return chosen; // Storage is switched off.
  }
}

function offerThemes() {
  const root = document.documentElement;
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
  system.addEventListener("change", label);
  button.addEventListener("click", () => {
    root.dataset.theme = storedTheme(isDark() ? "light" : "dark");
    label();
  });
  label();
  button.hidden = false;
}

// Changes only what differs, so that focus, scrolling, open folds, selected text and typed words stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  if (old.nodeName === "DETAILS") fresh.open = old.open;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [had, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  had.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, place) => (place < had.length ? patch(had[place], node) : old.append(node)));
  if (old.nodeName === "SELECT" && old !== document.activeElement) {
    for (const option of old.options) option.selected = option.defaultSelected;
  }
}

function schedule(delay = Number(document.querySelector("main").dataset.refresh)) {
  clearTimeout(timer);
  if (delay) timer = setTimeout(() => (document.hidden ? schedule() : show(location.href)), delay);
}

async function show(address) {
  const mine = ++latest;
  const offline = document.getElementById("offline");
  const main = document.querySelector("main");
  clearTimeout(timer);
  const fresh = await fetch(address)
    .then((response) => response.text())
    .then((html) => new DOMParser().parseFromString(html, "text/html").querySelector("main"))
    .catch(() => null);
  // An answer that was under way must not fill a page that sign-in.js has blanked.
  if (mine !== latest || document.documentElement.matches(".blanked")) return;
  main.removeAttribute("aria-busy");
  offline.hidden = Boolean(fresh);
  if (fresh) patch(main, fresh);
  schedule(fresh ? undefined : RETRY_MS);
}

function apply(form, { replace = false } = {}) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const address = `${form.getAttribute("action")}?${query}`;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  shown = location.search;
  document.querySelector("main").setAttribute("aria-busy", "true");
  show(address);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const search = event.key === "/" && document.querySelector("input[type=search]");
  if (search) {
    event.preventDefault();
    search.select();
  } else if (Object.hasOwn(KEYS, event.key)) {
    document.querySelector(KEYS[event.key])?.click();
  }
}

if (storedTheme()) document.documentElement.dataset.theme = storedTheme();
document.documentElement.classList.add("scripted");

document.addEventListener("DOMContentLoaded", () => {
  // The cookie has taken the token's place.
  if (new URLSearchParams(location.search).has("token")) {
    history.replaceState(null, "", document.querySelector("main").dataset.address);
  }
  offerThemes();
  schedule();
  let typing;
  shown = location.search;
  const filtered = (handle) => (event) => {
    const form = event.target.closest("form.filters");
    if (!form) return;
    clearTimeout(typing);
    handle(event, (options) => apply(form, options));
  };
  document.addEventListener("input", filtered((event, go) => {
    if (event.target.type === "search") typing = setTimeout(go, TYPING_MS, { replace: true });
    else go();
  }));
  document.addEventListener("submit", filtered((event, go) => {
    event.preventDefault();
    go({ replace: true });
  }));
  document.addEventListener("keydown", onKey);
  // Following a link within the page also fires this.
  addEventListener("popstate", () => location.search !== shown && location.reload());
});

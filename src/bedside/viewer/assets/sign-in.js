// Blanks a page as soon as its browser has another user, and signs out even while the viewer is down.
"use strict";

// What a page wants done first. Each may give false, to stay signed in.
const beforeSignOut = [];

(() => {
  // See Browser in passes.py.
  const TURN = "bedside-turn";
  const TURN_SECONDS = 365 * 24 * 3600;
  const WATCH_MS = 500;
  const PATIENCE_MS = 3000;

  const currentTurn = () => document.cookie.split("; ").find((each) => each.startsWith(`${TURN}=`));
  const ownTurn = currentTurn();
  let isBlank = false;

  // It does not reload, which would cancel a sign-in that is under way in this very tab.
  function blank(heading) {
    const main = document.querySelector("main");
    if (isBlank || !main) return;
    isBlank = true;
    main.replaceChildren();
    document.querySelector("[data-key]")?.remove();
    document.documentElement.classList.add("blanked");
    document.title = "Bedside";
    const notice = document.getElementById("blanked").content.cloneNode(true);
    notice.querySelector("h1").textContent = heading;
    notice.querySelector("button").addEventListener("click", () => location.reload());
    main.after(notice);
  }

  function watch() {
    if (currentTurn() !== ownTurn) blank("Someone has signed in or out in this browser");
  }

  async function signOut(form) {
    for (const step of beforeSignOut) if ((await step()) === false) return;
    blank("You are signed out");
    const response = await fetch(form.action, { method: "POST", signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    // A sign-in holds only for its turn, so this ends it even if the viewer never heard.
    document.cookie = `${TURN}=nobody.${crypto.randomUUID()}; path=/; max-age=${TURN_SECONDS}; samesite=lax`;
    if (response) location.replace("/sign-in/");
  }

  setInterval(watch, WATCH_MS);
  // The timers of a tab in the background are slow.
  document.addEventListener("visibilitychange", watch);
  globalThis.cookieStore?.addEventListener("change", watch);
  // Some browsers keep a page for Back although it says no-store.
  addEventListener("pagehide", (event) => event.persisted && blank("Loading"));
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  document.addEventListener("submit", (event) => {
    if (event.target.id !== "sign-out") return;
    event.preventDefault();
    signOut(event.target);
  });
})();

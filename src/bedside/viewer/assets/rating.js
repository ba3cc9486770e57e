// Saves each rating as it is given, and adds keys. Without this, the form is saved by its button.
"use strict";

Unsaved.ready.then(() => {
  const form = document.getElementById("rating");
  if (!form) return document.getElementById("begin")?.focus();

  const TYPING_MS = 500;
  const MOST_TRIED = 5;
  const status = document.getElementById("saved");
  const questions = [...form.querySelectorAll("fieldset")];
  const comment = form.querySelector("textarea");
  const sentences = [...document.querySelectorAll(".sentence")];
  const caseFold = document.getElementById("case");
  // Not through `dataset`, which a criterion of that name would hide.
  const [item, nextAddress] = ["data-item", "data-next"].map((name) => form.getAttribute(name));

  const isWrong = (sentence) => sentence.getAttribute("aria-checked") === "true";
  // By field: what the viewer is known to have, what it has yet to get, and what was sent without an answer.
  const saved = new Map([...new FormData(form)].filter(([, value]) => value));
  for (const sentence of sentences.filter(isWrong)) saved.set(sentence.dataset.name, "1");
  const unsaved = new Map();
  const tried = new Map();
  let isKept = false;
  let sending;
  let timer;
  let destination;
  let marked = 0;

  function say(words, tone = "") {
    status.textContent = words;
    status.className = `small ${tone}`;
  }

  // A field goes with each value that the viewer may have, so that a later rating from elsewhere is not overwritten.
  async function keep() {
    const history = (name, value) => [saved.get(name) ?? "", ...(tried.get(name) ?? []), value];
    const fields = [...unsaved].flatMap(([name, value]) => history(name, value).map((each) => [name, each]));
    isKept = (await Unsaved.keep(item, fields)) ?? isKept;
  }

  function noteTried(name, value) {
    const [first, ...later] = new Set([...(tried.get(name) ?? []), value]);
    tried.set(name, [first, ...later.slice(-MOST_TRIED)]);
  }

  // It promises nothing, since the page cannot know whether the viewer will come back at this address.
  async function troubleWith(response) {
    const again = "If you are given a new address, check this item there, and rate it again if need be.";
    const kept = isKept ? "Your rating is kept in this browser." : "Keep this page open.";
    if (!response) return `The viewer does not answer. ${kept} ${again}`;
    if (response.status === 403) return `You are no longer signed in. Reload to sign in. ${again}`;
    return response.text();
  }

  // One request at a time, so that the last change is also the last to arrive.
  async function sendAll() {
    while (unsaved.size) {
      const sent = [...unsaved];
      for (const [name, value] of sent) noteTried(name, value);
      const [response] = await Promise.all([Unsaved.post("save", item, sent), keep()]);
      if (!response?.ok) {
        say(`Not saved. ${await troubleWith(response)}`, "trouble");
        [destination, timer] = [undefined, setTimeout(send, Unsaved.RETRY_MS)];
        return;
      }
      for (const [name, value] of sent) {
        saved.set(name, value);
        tried.delete(name);
        if (unsaved.get(name) === value) unsaved.delete(name);
      }
      await keep();
      if (!unsaved.size && !complains()) say("✓ Saved");
    }
    if (destination) location.assign(destination);
  }

  function send() {
    clearTimeout(timer);
    return (sending ??= sendAll().finally(() => (sending = undefined)));
  }

  function change(name, value, delay = 0) {
    unsaved.set(name, value);
    isKept = false;
    keep();
    if (!status.matches(".trouble")) say("Saving…", "waiting");
    clearTimeout(timer);
    timer = setTimeout(send, delay);
  }

  function complains() {
    const unfit = form.querySelector("input:invalid");
    if (unfit) say(`Not saved. Give a whole number from ${unfit.min} to ${unfit.max}.`, "trouble");
    return Boolean(unfit);
  }

  function leave(address) {
    if (complains()) return;
    destination = address;
    send();
  }

  const isAnswered = (question) => question.querySelector(":checked") || question.querySelector("[type=number]")?.value;

  function highlight(place) {
    marked = place;
    questions.forEach((question, each) => question.classList.toggle("marked", each === place));
  }

  // Past the last question nothing is marked, so that a stray key changes no rating.
  function mark(place, options) {
    highlight(Math.max(0, Math.min(place, questions.length)));
    const question = questions[marked];
    const field = question?.querySelector("[type=number]");
    (field ?? question ?? form.querySelector("#next")).focus(options);
    field?.select();
  }

  function answer(question, input) {
    for (const other of question.querySelectorAll("input")) {
      if (other.type === "radio") other.checked = other === input;
      else if (other !== input) other.value = "";
    }
    // What was typed on the way to a number that is off the scale must not stand.
    change(question.querySelector("input").name, input?.validity.valid ? input.value && normal(input) : "");
    complains();
  }

  const normal = (input) => (input.type === "number" ? String(input.valueAsNumber) : input.value);

  function goOn() {
    const open = questions.findIndex((question) => !isAnswered(question));
    if (open < 0) return leave(nextAddress);
    mark(open);
    if (!unsaved.size && !complains()) say("Answer the marked question, or choose Unsure.", "waiting");
  }

  function scroll(direction) {
    const scrolls = (text) => {
      const before = text.scrollTop;
      text.scrollBy(0, direction * text.clientHeight * 0.85);
      return text.scrollTop !== before;
    };
    if (caseFold?.open && scrolls(caseFold.querySelector(".text"))) return;
    if (![...document.querySelectorAll(".panes .text")].filter(scrolls).length) scrollBy(0, direction * innerHeight * 0.6);
  }

  function toggle(sentence) {
    sentence.setAttribute("aria-checked", String(!isWrong(sentence)));
    change(sentence.dataset.name, isWrong(sentence) ? "1" : "");
  }

  function actionInSentence(key, sentence) {
    const step = (by) => () => sentences[sentences.indexOf(sentence) + by]?.focus();
    return { ArrowDown: step(1), ArrowUp: step(-1), " ": () => toggle(sentence), Escape: () => mark(marked) }[key];
  }

  function actionFor({ key, target, shiftKey }) {
    if (target === comment) return key === "Escape" && (() => mark(marked));
    if (target.type === "number" && /^(\d|Backspace|Delete)$/.test(key)) return undefined;
    const inSentence = sentences.includes(target) && actionInSentence(key, target);
    if (inSentence) return inSentence;
    if (target.closest("a, summary, .top button, .clear") && (key === "Enter" || key === " ")) return undefined;
    if (target.type === "radio" && key === " ") return undefined;
    const question = questions[marked];
    const option = [...(question?.querySelectorAll("[data-key]") ?? [])].find((each) => each.dataset.key === key.toLowerCase());
    if (option) return () => (answer(question, option), mark(marked + 1));
    const follow = (relation) => () => document.querySelector(`a[rel=${relation}]`)?.click();
    const takeBack = () => question && answer(question);
    return {
      ArrowDown: () => mark(marked + 1),
      ArrowUp: () => mark(marked - 1),
      Backspace: takeBack,
      Delete: takeBack,
      Enter: goOn,
      " ": () => scroll(shiftKey ? -1 : 1),
      c: () => comment.focus(),
      j: follow("next"),
      k: follow("prev"),
      m: () => (sentences.find(isWrong) ?? sentences[0])?.focus(),
      o: () => caseFold?.toggleAttribute("open"),
      u: follow("up"),
    }[key];
  }

  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    // The page has been blanked, and these keys are someone else's.
    if (!form.isConnected) return;
    event.stopPropagation();
    // A key meant for the next item must not land on this one.
    if (destination) return event.preventDefault();
    const action = actionFor(event);
    if (!action) return;
    event.preventDefault();
    const moves = sentences.includes(event.target) ? event.key.startsWith("Arrow") : event.key === " ";
    if (!event.repeat || moves) action();
  }, true);

  form.addEventListener("input", ({ target }) => {
    if (target === comment) change(comment.name, comment.value, TYPING_MS);
    else answer(target.closest("fieldset"), target);
  });
  form.addEventListener("click", ({ target }) => {
    if (!target.matches(".clear")) return;
    const question = target.closest("fieldset");
    answer(question);
    highlight(questions.indexOf(question));
    question.focus({ preventScroll: true });
  });
  for (const sentence of sentences) {
    sentence.addEventListener("click", ({ detail: clicks }) => {
      // Selecting text marks nothing. The second click of a double one undoes the first.
      if (getSelection().isCollapsed || clicks === 2) toggle(sentence);
      // Space then goes on scrolling, and does not take the mark back.
      sentence.blur();
    });
  }
  form.addEventListener("focusin", ({ target }) => {
    const question = target.closest("fieldset");
    if (question) highlight(questions.indexOf(question));
  });
  // The wheel would change a number that has the focus.
  form.addEventListener("wheel", ({ target }) => target.type === "number" && target.blur(), { passive: true });
  form.addEventListener("submit", (event) => (event.preventDefault(), goOn()));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    leave(link.href);
  });
  addEventListener("beforeunload", (event) => {
    if (!unsaved.size) return;
    send();
    if (!isKept && form.isConnected) event.preventDefault();
  });
  beforeSignOut.push(async () => {
    await send();
    return !unsaved.size || confirm("Your last rating is not saved. Sign out all the same?");
  });

  const open = questions.findIndex((question) => !isAnswered(question));
  mark(open < 0 ? questions.length : open, { preventScroll: true });
  document.documentElement.classList.add("rates");
});

// Draws whichever page this is.
"use strict";

{
  const main = document.querySelector("main"),
    page = BOARD.pages.find((each) => each.id === document.body.dataset.page);
  if (page) {
    main.append(el("h1", {}, page.title), el("p.muted", {}, page.about));
    if (page.notice)
      main.append(el("p.notice", {}, page.notice, page.link && [" ", el("a", { href: page.link }, page.link)]));
    (OWN_PAGES.get(page.id)?.draw ?? drawSections)(page, main);
    const credits = unique(page.credits ?? page.sections.flatMap((section) => section.credits));
    main.append(
      el(
        "div.small.muted.apart",
        {},
        credits.map((credit) => el("p", {}, credit)),
      ),
    );
  } else drawOverview(main);
  state.draw();
  // The overview links to a task's section.
  [...main.querySelectorAll("section")]
    .slice(1)
    .find((each) => each.dataset.task === state.get("to"))
    ?.scrollIntoView();
}

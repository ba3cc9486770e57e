// CliniBench on the leaderboard. In the overview, a unit's mean stands for its two partitions.
"use strict";

OWN_PAGES.set("clinibench", {
  contests(page) {
    const isInMean = (section) => page.sections.some((other) => section.task.startsWith(`${other.task}-`));
    return contestsOfSections(
      page,
      page.sections.filter((section) => !isInMean(section)),
    );
  },
});

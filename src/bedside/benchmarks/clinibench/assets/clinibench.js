// CliniBench in the overview. A unit's mean stands for its two partitions, unless one has a run that the mean lacks.
"use strict";

OWN_PAGES.set("clinibench", {
  contests(page) {
    const runsOf = (section) => sum(section.tables.map((table) => ownRows(table).length)) + section.unranked.length;
    const isInMean = (section) =>
      page.sections.some((mean) => section.task.startsWith(`${mean.task}-`) && runsOf(mean) === runsOf(section));
    return contestsOfSections(
      page,
      page.sections.filter((section) => !isInMean(section)),
    );
  },
});

// The headings of ClinicalLab's departments on the leaderboard.
"use strict";

NAMES.set("ent", "ENT").set("gi_surgery", "GI surgery");

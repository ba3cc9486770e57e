// Loads the page that was asked for as soon as the viewer answers again.
"use strict";

setInterval(() => fetch(location.href, { method: "HEAD" }).then(() => location.reload(), () => {}), 2000);

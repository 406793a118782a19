// Draws the session that a report carries.

import { fill, plain } from "./dom.js";
import { sessionNodes } from "./session.js";
import { newFilter } from "./timeline.js";

/** @type {Session} */
const reported = JSON.parse(document.getElementById("session")?.textContent ?? "");
const action = "when this report was made";
const fetchAll = async () => reported.timeline;
document.title = plain(`intutic session ${reported.id}`);
fill(
  document.getElementsByTagName("main")[0],
  sessionNodes(reported, { filter: newFilter(), fetchAll, action }),
);

// Draws the session that a report carries.

import { fill, plain } from "./dom.js";
import { zoned } from "./format.js";
import { sessionBody, sessionHead } from "./session.js";
import { newFilter } from "./timeline.js";

/** @type {Session} */
const reported = JSON.parse(document.getElementById("session")?.textContent ?? "");
const checked = `Checked ${zoned(reported.verification.checked)}, when this report was made`;
const fetchAll = async () => reported.timeline;
document.title = plain(`intutic session ${reported.id}`);
fill(document.getElementsByTagName("main")[0], [
  ...sessionHead(reported, checked),
  ...sessionBody(reported, { filter: newFilter(), fetchAll }),
]);

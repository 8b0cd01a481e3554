// Keeps the reader's choices in the URL, so that a link, a reload and Back all work.
import { findings, itemWith } from "./run.js";
import { state, update, WHOLE_RUN, watch, zoomOf } from "./state.js";

/** @import { Manner } from "./state.js" */

/** After a pause of this many milliseconds, the same gesture is a new step. */
const GESTURE_PAUSE = 1000;
/** Browsers refuse to change the URL many times a second. */
const URL_DELAY = 150;

let lastChange = { gesture: "", at: 0 };
/** @type {?string} */
let urlDue = null;

export function urlOfState() {
  const fields = new URLSearchParams();
  if (state.selected) fields.set("select", state.selected.id);
  if (state.finding) fields.set("finding", state.finding.id);
  if (state.query) fields.set("search", state.query);
  if (state.zoom !== WHOLE_RUN) fields.set("zoom", `${state.zoom.from}-${state.zoom.from + state.zoom.length}`);
  return new URL(fields.size > 0 ? `#${fields}` : "", location.href).href;
}

function readUrl() {
  urlDue = null;
  lastChange = { gesture: "", at: 0 };
  const fields = new URLSearchParams(location.hash.slice(1));
  const selected = fields.get("select");
  const zoom = fields.get("zoom")?.match(/^(\d{1,15})-(\d{1,15})$/);
  const choices = {
    selected: selected ? itemWith(selected) : null,
    finding: findings.find((finding) => finding.id === fields.get("finding")) ?? null,
    query: fields.get("search") ?? "",
    zoom: zoom ? zoomOf(Number(zoom[1]), Number(zoom[2]) - Number(zoom[1])) : WHOLE_RUN,
  };
  update(choices, { scrolls: true, isFromUrl: true });
}

function writeDueUrl() {
  if (urlDue) history.replaceState(null, "", urlDue);
  urlDue = null;
}

/** @param {Manner} manner */
function writeUrl({ gesture = "", isFromUrl }) {
  if (isFromUrl) return;
  const continues = gesture && gesture === lastChange.gesture && performance.now() - lastChange.at < GESTURE_PAUSE;
  lastChange = { gesture, at: performance.now() };
  if (continues) {
    if (!urlDue) setTimeout(writeDueUrl, URL_DELAY);
    urlDue = urlOfState();
    return;
  }
  writeDueUrl();
  if (urlOfState() !== location.href) history.pushState(null, "", urlOfState());
}

addEventListener("popstate", readUrl);
readUrl();
watch(["selected", "finding", "query", "zoom"], writeUrl);

// What the reader has picked. Each part of the page changes it through `update`, and redraws when told.
import { calls, callWith } from "./run.js";

/** @import { ApiRequest, Call, Finding, Launch } from "./run.js" */

export const state = {
  /** @type {?(Call | Launch | ApiRequest)} */
  selected: null,
  /** @type {?Finding} */
  finding: null,
  query: "",
  /** The calls that the search or the finding picks out. @type {?Set<Call>} */
  highlighted: null,
};

/** @type {(() => void)[]} */
const listeners = [];

/** Calls `listener` now, and after each change. @param {() => void} listener */
export function watch(listener) {
  listeners.push(listener);
  listener();
}

/** @param {Partial<typeof state>} change */
export function update(change) {
  Object.assign(state, change);
  for (const listener of listeners) listener();
}

/** Every word must be in the call's address, type, kind, id or outcome. @param {string} query */
export function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = calls.filter((call) => {
    const text = `${call.address} ${call.type} ${call.rpc} ${call.id} ${call.outcome}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  update({ query, finding: null, highlighted: words.length > 0 ? new Set(found) : null });
}

/** @param {Finding} finding @param {Launch} [launch] What to select if it has no calls. */
export function toggleFinding(finding, launch) {
  if (state.finding === finding) return update({ finding: null, highlighted: null });
  const found = finding.calls.flatMap((id) => callWith(id) ?? []);
  update({ query: "", finding, highlighted: new Set(found), selected: found[0] ?? launch ?? null });
}

/** Selects the next or the previous of the highlighted calls, or of all. @param {1 | -1} direction */
export function step(direction) {
  const choices = state.highlighted?.size ? [...state.highlighted] : calls;
  const position = choices.indexOf(/** @type {Call} */ (state.selected));
  update({
    selected: choices.at(position < 0 ? Math.min(direction, 0) : (position + direction) % choices.length) ?? null,
  });
}

addEventListener("resize", () => update({}));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => update({}));

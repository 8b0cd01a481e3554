// What the reader has picked. Each part of the page changes it through `update`, and redraws when told.
import { evidenceOf, matchesOf, withRelatives } from "./matching.js";
import { overview } from "./run.js";

/**
 * @import { Finding, Item } from "./run.js"
 * @typedef {{from: number, length: number}} Zoom
 * @typedef {{selected: ?Item, finding: ?Finding, query: string, zoom: Zoom}} Choices
 * @typedef {object} Manner
 * @property {string} [gesture] Changes by one gesture, such as typing, are one step for Back.
 * @property {boolean} [scrolls] Whether the page is to scroll to the selection.
 * @property {boolean} [isFromUrl]
 */

const SHORTEST_ZOOM = 200;
export const WHOLE_RUN = { from: 0, length: Math.max(Math.round(overview.duration * 1.03), SHORTEST_ZOOM) };

/** `picked` is what the search or the finding picks out, and `highlighted` has their relatives too.
 * @type {Choices & {picked: ?Item[], highlighted: ?Set<Item>}} */
export const state = { selected: null, finding: null, query: "", zoom: WHOLE_RUN, picked: null, highlighted: null };

/** @type {{keys: string[], listener: (manner: Manner) => void}[]} */
const watchers = [];

/** Calls `listener` now, and when one of the keys changes. "look" stands for the window's size and the theme.
 * @param {(keyof Choices | "look")[]} keys @param {(manner: Manner) => void} listener */
export function watch(keys, listener) {
  watchers.push({ keys, listener });
  listener({ scrolls: true, isFromUrl: true });
}

/** @param {string[]} changed @param {Manner} manner */
function tell(changed, manner) {
  for (const { keys, listener } of watchers) if (keys.some((key) => changed.includes(key))) listener(manner);
}

export function redraw() {
  tell(["look"], {});
}

/** @param {Partial<Choices>} change @param {Manner} [manner] */
export function update(change, manner = {}) {
  const keys = /** @type {(keyof Choices)[]} */ (Object.keys(change));
  const changed = keys.filter((key) => change[key] !== state[key]);
  Object.assign(state, change);
  if (changed.includes("query") || changed.includes("finding")) {
    state.picked = state.finding ? evidenceOf(state.finding) : matchesOf(state.query);
    state.highlighted = state.picked?.length ? withRelatives(state.picked) : null;
  }
  tell(changed, manner);
}

/** The nearest that lies within the run. @param {number} from @param {number} length @returns {Zoom} */
export function zoomOf(from, length) {
  const within = Math.round(Math.min(Math.max(length, SHORTEST_ZOOM), WHOLE_RUN.length));
  if (within === WHOLE_RUN.length) return WHOLE_RUN;
  return { from: Math.round(Math.min(Math.max(from, 0), WHOLE_RUN.length - within)), length: within };
}

/** @param {number} factor @param {Manner} [manner] @param {number} [pivot] The time that stays where it is. */
export function zoomBy(factor, manner, pivot) {
  const { from, length } = state.zoom;
  const middle = state.selected && "from" in state.selected ? (state.selected.from + state.selected.until) / 2 : -1;
  const at = pivot ?? (middle >= from && middle <= from + length ? middle : from + length / 2);
  const shorter = Math.max(length / factor, SHORTEST_ZOOM);
  update({ zoom: zoomOf(at - ((at - from) * shorter) / length, shorter) }, manner);
}

/** Also pans to it, if it is out of sight. @param {?Item} item @param {Manner} [manner] @param {Partial<Choices>} [more] */
export function select(item, manner, more) {
  const { from, length } = state.zoom;
  const isOutside = item && "from" in item && (item.until < from || item.from > from + length);
  update({ ...more, selected: item, zoom: isOutside ? zoomOf(item.from - length / 2, length) : state.zoom }, manner);
}

/** Selects the next or the previous of the items. @param {Item[]} items @param {1 | -1} direction @param {Manner} manner */
export function step(items, direction, manner) {
  const position = state.selected ? items.indexOf(state.selected) : -1;
  const next = items.at(position < 0 ? Math.min(direction, 0) : (position + direction) % items.length);
  if (next) select(next, manner);
}

/** Goes to the first match. @param {string} query */
export function search(query) {
  const matches = matchesOf(query);
  select(
    matches ? (matches[0] ?? null) : state.selected,
    { gesture: "typing", scrolls: true },
    { query, finding: null },
  );
}

/** @param {Finding} finding */
export function toggleFinding(finding) {
  if (state.finding === finding) return update({ finding: null });
  select(evidenceOf(finding)[0] ?? finding, {}, { query: "", finding });
}

addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

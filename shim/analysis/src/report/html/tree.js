// Draws the rows of the tree that are in sight, each with its bar, and moves through them.
import { byId, element, onKeys } from "./elements.js";
import { duration } from "./format.js";
import { titleOf } from "./run.js";
import { select, state, watch } from "./state.js";
import { childrenOf, parentOf, treeRows, unfolded } from "./tree_rows.js";

/** @import { Branch, TreeRow } from "./tree_rows.js" */

const ROW_HEIGHT = 28;
const ROWS_IN_SIGHT = 16;
const tree = byId("tree");
let shownRows = treeRows();
/** The row that the keys move from. A group can be that, and cannot be selected. @type {Branch | undefined} */
let cursor = shownRows[0]?.branch;

/** @param {Branch} branch */
function remarkOn(branch) {
  if (branch.kind === "phase") return branch.place ?? "";
  if (branch.kind === "resource") return branch.work;
  if (branch.kind === "call") return branch.remarks?.failure ?? (branch.outcome === "ok" ? "" : branch.outcome);
  return branch.kind === "request" ? branch.result : "";
}

/** @param {Exclude<Branch, {kind: "group"}>} item */
function barOf(item) {
  const { from, length } = state.zoom;
  const place = (/** @type {number} */ time) => Math.min(Math.max((time - from) / length, 0), 1) * 100;
  const shades = { phase: "start", resource: "call", call: "call", request: "api" };
  const shade = item.kind === "resource" && item.isCritical ? "critical" : shades[item.kind];
  const bar = element("span", item.failed ? "failed" : shade);
  bar.hidden = item.until < from || item.from > from + length;
  bar.style.left = `${place(item.from)}%`;
  bar.style.width = `${place(item.until) - place(item.from)}%`;
  return element("span", "track", bar);
}

/** @param {TreeRow} row @param {number} index */
function rowElement({ branch, level, position, siblings }, index) {
  const canUnfold = childrenOf(branch).length > 0;
  const arrow = element("span", "arrow", canUnfold ? (unfolded.has(branch) ? "▾" : "▸") : "");
  arrow.ariaHidden = "true";
  const name = element("span", "name", arrow);
  name.style.paddingLeft = `${(level - 1) * 14}px`;
  const made = element("div", `row is-${branch.kind}`, name);
  if (branch.kind === "group") {
    name.append(element("span", "quiet", branch.name));
  } else {
    if (branch.failed) name.append(element("b", "error", "✕ "));
    if (branch.kind === "resource" && branch.isCritical) name.append(criticalMark());
    const title = branch.kind === "request" ? titleOf(branch) : branch.name;
    name.append(title, " ", element("span", "quiet", remarkOn(branch)));
    name.title = title;
    made.append(element("span", "time", duration(branch.until - branch.from)), barOf(branch));
    made.classList.toggle("marked", state.highlighted?.has(branch) ?? false);
  }
  made.id = `row-${index}`;
  made.role = "treeitem";
  made.ariaLevel = String(level);
  made.ariaPosInSet = String(position + 1);
  made.ariaSetSize = String(siblings);
  made.ariaSelected = String(branch === state.selected);
  made.ariaExpanded = canUnfold ? String(unfolded.has(branch)) : null;
  made.classList.toggle("cursor", branch === cursor);
  made.style.top = `${index * ROW_HEIGHT}px`;
  made.addEventListener("click", ({ target }) => {
    if (target === arrow || branch === cursor || !unfolded.has(branch)) fold(branch, unfolded.has(branch));
    moveTo(branch);
  });
  return made;
}

function criticalMark() {
  const mark = element("b", "on-path", "★ ");
  mark.role = "img";
  mark.ariaLabel = "on the critical path";
  return mark;
}

function cursorIndex() {
  return shownRows.findIndex((row) => row.branch === cursor);
}

/** It moves a screen at a time, since a row that is drawn anew loses a click that has begun on it. */
function firstToDraw() {
  return Math.max(Math.floor(tree.scrollTop / ROW_HEIGHT / ROWS_IN_SIGHT) - 1, 0) * ROWS_IN_SIGHT;
}

function drawTree() {
  const first = firstToDraw();
  const inSight = shownRows.slice(first, first + 4 * ROWS_IN_SIGHT);
  tree.replaceChildren(...inSight.map((row, offset) => rowElement(row, first + offset)));
  tree.setAttribute("aria-activedescendant", tree.querySelector(".cursor")?.id ?? "");
}

function layOutTree() {
  shownRows = treeRows();
  tree.style.setProperty("--whole", `${shownRows.length * ROW_HEIGHT}px`);
}

/** @param {Branch} branch @param {boolean} folds */
function fold(branch, folds) {
  if (folds) unfolded.delete(branch);
  else unfolded.add(branch);
  layOutTree();
}

/** @param {boolean} scrollsPage */
function showCursor(scrollsPage) {
  const top = cursorIndex() * ROW_HEIGHT;
  tree.scrollTop = Math.min(Math.max(tree.scrollTop, top + 2 * ROW_HEIGHT - tree.clientHeight), top - ROW_HEIGHT);
  drawTree();
  if (scrollsPage) tree.querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
}

/** @param {Branch | undefined} branch @param {string} [gesture] */
function moveTo(branch, gesture) {
  if (!branch) return;
  cursor = branch;
  if (branch.kind !== "group") select(branch, { gesture });
  showCursor(true);
}

/** @param {number} rows */
function moveBy(rows) {
  moveTo(shownRows[Math.min(Math.max(cursorIndex() + rows, 0), shownRows.length - 1)]?.branch, "keys");
}

/** @param {boolean} folds */
function foldOrMove(folds) {
  if (!cursor) return;
  const canUnfold = childrenOf(cursor).length > 0;
  if (canUnfold && unfolded.has(cursor) === folds) {
    fold(cursor, folds);
    drawTree();
  } else {
    moveTo(folds ? parentOf(cursor) : childrenOf(cursor)[0], "keys");
  }
}

onKeys(tree, {
  ArrowDown: () => moveBy(1),
  ArrowUp: () => moveBy(-1),
  PageDown: () => moveBy(ROWS_IN_SIGHT),
  PageUp: () => moveBy(-ROWS_IN_SIGHT),
  End: () => moveBy(Infinity),
  Home: () => moveBy(-Infinity),
  ArrowLeft: () => foldOrMove(true),
  ArrowRight: () => foldOrMove(false),
  Enter: () => {
    if (cursor) fold(cursor, unfolded.has(cursor));
    moveTo(cursor);
  },
});
tree.addEventListener("scroll", () => {
  if (tree.firstElementChild?.id !== `row-${firstToDraw()}`) drawTree();
});
tree.style.setProperty("--row", `${ROW_HEIGHT}px`);
tree.style.maxHeight = `${ROWS_IN_SIGHT * ROW_HEIGHT}px`;
layOutTree();
watch(["zoom", "query", "finding"], drawTree);
watch(["selected"], ({ scrolls }) => {
  const { selected } = state;
  if (!selected || selected.kind === "finding" || selected.kind === "launch") return drawTree();
  for (let above = parentOf(selected); above; above = parentOf(above)) unfolded.add(above);
  cursor = selected;
  layOutTree();
  showCursor(scrolls ?? false);
});

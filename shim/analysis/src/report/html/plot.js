// Request size against duration, both on logarithmic axes, where a size threshold shows as a gap.
import { afterFirstPaint, byId, element, freshPen, onKeys, palette } from "./elements.js";
import { count, duration, size } from "./format.js";
import { calls, exchangesWith, findings, groupBy, requests } from "./run.js";
import { select, state, step, watch } from "./state.js";

/**
 * @import { Exchange, Limit } from "./run.js"
 * @typedef {{name: string, items: Exchange[], limit?: Limit}} Series
 */

const MARGIN = { left: 62, right: 22, top: 26, bottom: 28 };
const plot = byId("plot");
const chooser = /** @type {HTMLSelectElement} */ (byId("series"));
/** @type {Series[]} */
const allSeries = [];
/** What was painted last, to find what a click means. @type {{x: number, y: number, item: Exchange}[]} */
let dots = [];

/** Only a finding has a limit, and those that have one come first. */
function gatherSeries() {
  for (const { name, limit } of findings) {
    const items = exchangesWith(limit?.compared ?? []);
    if (limit && items.length > 0) allSeries.push({ name: `${name}: ${items[0].name}`, items, limit });
  }
  allSeries.push({ name: "All calls", items: calls });
  for (const [name, items] of groupBy(requests, (request) => request.name))
    allSeries.push({ name: `API: ${name}`, items });
  for (const [type, alike] of groupBy(calls, (call) => call.type)) {
    if (!type) continue;
    for (const [rpc, items] of groupBy(alike, (call) => call.name)) allSeries.push({ name: `${rpc} ${type}`, items });
  }
}

function plotted() {
  return allSeries[chooser.selectedIndex].items.filter((item) => item.bytes !== null);
}

/** @param {Limit} limit */
function limitInWords({ passes, fails }) {
  return fails - passes === 1 ? `limit of ${size(passes)}` : `limit between ${size(passes)} and ${size(fails)}`;
}

/** @param {number[]} values @param {number} base @param {number} from @param {number} to */
function logAxis(values, base, from, to) {
  const log = (/** @type {number} */ value) => Math.log(Math.max(value, 1)) / Math.log(base);
  const low = Math.floor(log(values.reduce((a, b) => Math.min(a, b))) - 0.05);
  const high = Math.ceil(log(values.reduce((a, b) => Math.max(a, b))) + 0.05);
  const stride = Math.ceil(((high - low) * 70) / Math.abs(to - from));
  const marks = Array.from(
    { length: Math.floor((high - low) / stride) + 1 },
    (_, index) => base ** (low + index * stride),
  );
  return {
    marks: marks.filter((mark) => mark >= 1),
    place: (/** @type {number} */ value) => from + ((log(value) - low) / (high - low)) * (to - from),
  };
}

function paintPlot() {
  const items = plotted();
  const { limit } = allSeries[chooser.selectedIndex];
  const gap = limit ? [limit.passes, limit.fails] : [];
  const pen = freshPen(plot);
  const colours = palette();
  const failures = items.filter((item) => item.failed).length;
  const marks = failures > 0 ? `; ✕ marks the ${failures} that failed` : "";
  const band = limit ? ` The band marks the ${limitInWords(limit)}.` : "";
  byId("plot-note").textContent = `${count(items.length, "request")} of known size${marks}.${band}`;
  dots = [];
  if (items.length === 0 || plot.clientWidth === 0) return;
  const [right, bottom] = [plot.clientWidth - MARGIN.right, plot.clientHeight - MARGIN.bottom];
  const across = logAxis(gap.concat(items.map((item) => item.bytes ?? 0)), 2, MARGIN.left, right);
  const up = logAxis(
    items.map((item) => item.until - item.from),
    10,
    bottom,
    MARGIN.top,
  );
  /** @param {string} label @param {number} x @param {number} y @param {CanvasTextAlign} align @param {string} colour */
  const write = (label, x, y, align, colour) => {
    [pen.textAlign, pen.fillStyle] = [align, colours[colour]];
    pen.fillText(label, x, y);
    pen.fillStyle = colours.line;
  };
  for (const mark of across.marks) {
    write(size(mark).replace(".0", ""), across.place(mark), bottom + 15, "center", "quiet");
    pen.fillRect(across.place(mark), MARGIN.top, 1, bottom - MARGIN.top);
  }
  for (const mark of up.marks) {
    write(mark < 100 ? `${mark} µs` : duration(mark), MARGIN.left - 8, up.place(mark), "right", "quiet");
    pen.fillRect(MARGIN.left, up.place(mark), right - MARGIN.left, 1);
  }
  if (limit) {
    const [from, to] = gap.map(across.place);
    [pen.fillStyle, pen.globalAlpha] = [colours.warning, 0.18];
    pen.fillRect(from, MARGIN.top, Math.max(to - from, 2), bottom - MARGIN.top);
    pen.globalAlpha = 1;
    write(limitInWords(limit), Math.min(Math.max((from + to) / 2, 130), right - 90), 13, "center", "warning");
  }
  const taken = new Set();
  for (const item of items) {
    const [x, y] = [across.place(item.bytes ?? 0), up.place(item.until - item.from)];
    const spot = (Math.round(x / 2) * 1000 + Math.round(y / 2)) * 2 + Number(item.failed);
    if (!taken.has(spot) || item === state.selected) dots.push({ x, y, item });
    taken.add(spot);
  }
  pen.font = "bold 16px system-ui, sans-serif";
  for (const { x, y, item } of dots.sort((a, b) => Number(a.item.failed) - Number(b.item.failed))) {
    pen.beginPath();
    pen.arc(x, y, dots.length > 300 ? 2 : 4.5, 0, 2 * Math.PI);
    pen.fillStyle = colours.call;
    if (item.failed) write("✕", x, y + 1, "center", "error");
    else pen.fill();
  }
  const picked = dots.find(({ item }) => item === state.selected);
  [pen.strokeStyle, pen.lineWidth] = [colours.text, 2];
  if (picked) pen.strokeRect(picked.x - 9, picked.y - 9, 18, 18);
}

/** @param {1 | -1} direction */
function stepBySize(direction) {
  const bySize = plotted().sort((a, b) => (a.bytes ?? 0) - (b.bytes ?? 0));
  step(bySize, direction, { gesture: "keys" });
}

function showSeriesOfFinding() {
  const position = allSeries.findIndex(({ limit }) => limit && limit === state.finding?.limit);
  if (position < 0) return;
  chooser.selectedIndex = position;
  paintPlot();
}

afterFirstPaint(() => {
  gatherSeries();
  chooser.append(...allSeries.map(({ name }) => element("option", "", name)));
  chooser.addEventListener("change", paintPlot);
  plot.addEventListener("click", (event) => {
    const hit = dots.findLast(({ x, y }) => Math.hypot(x - event.offsetX, y - event.offsetY) < 12);
    if (hit) select(hit.item);
  });
  onKeys(plot, { ArrowLeft: () => stepBySize(-1), ArrowRight: () => stepBySize(1) });
  watch(["finding"], showSeriesOfFinding);
  watch(["selected", "look"], paintPlot);
  document.body.ariaBusy = "false";
});

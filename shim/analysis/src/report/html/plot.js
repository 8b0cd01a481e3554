// Request size against duration, both on logarithmic axes, where a size threshold shows as a gap.
import { byId, count, duration, element, freshPen, palette, size } from "./format.js";
import { calls, groupBy, requests } from "./run.js";
import { state, update, watch } from "./state.js";

/** @import { ApiRequest, Call } from "./run.js" */

const MARGIN = { left: 62, right: 22, top: 26, bottom: 28 };
const [plot, chooser] = [byId("plot"), /** @type {HTMLSelectElement} */ (byId("series"))];

/** @param {string} type @param {Call[]} alike @returns {[string, Call[]][]} */
const seriesOf = (type, alike) =>
  [...groupBy(alike, (call) => call.rpc)].map(([rpc, group]) => [`${rpc} ${type}`, group]);

/** @type {[string, (Call | ApiRequest)[]][]} */
const allSeries = [
  ["All calls", calls.filter((call) => !["StreamStdio", "StartStream"].includes(call.rpc))],
  ...groupBy(requests, (request) => `API: ${request.name}`),
  ...[...groupBy(calls, (call) => call.type)].flatMap(([type, alike]) => (type ? seriesOf(type, alike) : [])),
];

/** What was painted last, to find what a click means. @type {{x: number, y: number, item: Call | ApiRequest}[]} */
let dots = [];

/** The largest success and the smallest failure, if nothing lies between. @param {(Call | ApiRequest)[]} items */
function threshold(items) {
  let [passed, failed] = [-1, Infinity];
  for (const { bytes, failed: hasFailed } of items) {
    if (bytes !== null && hasFailed) failed = Math.min(failed, bytes);
    else if (bytes !== null) passed = Math.max(passed, bytes);
  }
  return passed >= 0 && passed < failed && failed < Infinity ? [passed, failed] : null;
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
  const items = allSeries[chooser.selectedIndex][1].filter((item) => item.bytes !== null);
  const [pen, colours, gap] = [freshPen(plot), palette(), threshold(items)];
  const failures = items.filter((item) => item.failed).length;
  const split = gap ? ` All up to ${size(gap[0])} succeeded, and all from ${size(gap[1])} failed.` : "";
  byId("plot-note").textContent =
    `${count(items.length, "request")} of known size${failures > 0 ? `; ✕ marks the ${failures} that failed` : ""}.${split}`;
  dots = [];
  if (items.length === 0 || plot.clientWidth === 0) return;
  const [right, bottom] = [plot.clientWidth - MARGIN.right, plot.clientHeight - MARGIN.bottom];
  const across = logAxis(
    items.map((item) => item.bytes ?? 0),
    2,
    MARGIN.left,
    right,
  );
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
  if (gap) {
    const [from, to] = gap.map(across.place);
    [pen.fillStyle, pen.globalAlpha] = [colours.warning, 0.18];
    pen.fillRect(from, MARGIN.top, Math.max(to - from, 2), bottom - MARGIN.top);
    pen.globalAlpha = 1;
    write(
      `limit between ${size(gap[0])} and ${size(gap[1])}`,
      Math.min(Math.max((from + to) / 2, 130), right - 90),
      13,
      "center",
      "warning",
    );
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

chooser.append(...allSeries.map(([name]) => element("option", "", name)));
chooser.selectedIndex = Math.max(
  0,
  allSeries.findIndex(([, items], index) => index > 0 && threshold(items)),
);
chooser.addEventListener("change", paintPlot);
plot.addEventListener("click", (event) => {
  const hit = dots.findLast(({ x, y }) => Math.hypot(x - event.offsetX, y - event.offsetY) < 8);
  if (!hit) return;
  update({ selected: hit.item });
  byId("timeline").focus();
});
watch(paintPlot);

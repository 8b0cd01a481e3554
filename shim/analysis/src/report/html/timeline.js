// The window of time on show, and the pointer, keys and search that move it.
import { byId, count, duration, freshPen, palette } from "./format.js";
import { AXIS, firstAfter, lanes, paintLane } from "./lanes.js";
import { overview } from "./run.js";
import { search, state, step, update, watch } from "./state.js";

/** @import { View } from "./lanes.js" */

const SHORTEST_WINDOW = 200;
const WHOLE = Math.max(overview.duration * 1.03, SHORTEST_WINDOW);
const [canvas, scroller] = [byId("timeline"), byId("scroller")];
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const shown = { from: 0, length: WHOLE };
let isPaintDue = false;

const gutter = () => (canvas.clientWidth < 600 ? 84 : 210);
const timePerPixel = () => shown.length / Math.max(canvas.clientWidth - gutter(), 1);
const timeAt = (/** @type {number} */ x) => shown.from + (x - gutter()) * timePerPixel();

/** @param {number} from @param {number} length */
function show(from, length) {
  shown.length = Math.min(Math.max(length, SHORTEST_WINDOW), WHOLE);
  shown.from = Math.min(Math.max(from, 0), WHOLE - shown.length);
  byId("range").textContent = `${duration(shown.length)} from ${duration(shown.from)}`;
  if (!isPaintDue) requestAnimationFrame(paintTimeline);
  isPaintDue = true;
}

/** @param {number} factor @param {number} [pivot] The time that stays where it is. */
function zoom(factor, pivot) {
  const { selected } = state;
  const middle = selected ? (selected.from + selected.until) / 2 : -1;
  const at =
    pivot ?? (middle >= shown.from && middle <= shown.from + shown.length ? middle : shown.from + shown.length / 2);
  const length = Math.max(shown.length / factor, SHORTEST_WINDOW);
  show(at - ((at - shown.from) * length) / shown.length, length);
}

/** @param {View} view */
function ticks({ from, width, left }) {
  const least = (shown.length * 90) / (width - left);
  const power = 10 ** Math.floor(Math.log10(least));
  const gap = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const [unit, name] = shown.from + shown.length < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.max(0, -Math.floor(Math.log10(gap / unit)));
  const times = Array.from(
    { length: Math.ceil(shown.length / gap) },
    (_, index) => (Math.ceil(from / gap) + index) * gap,
  );
  return times.map((time) => ({ time, label: `${(time / unit).toFixed(digits)} ${name}` }));
}

function paintTimeline() {
  isPaintDue = false;
  const whole = lanes.at(-1)?.bottom ?? AXIS;
  const height = Math.min(whole, Number.parseFloat(getComputedStyle(scroller).maxHeight));
  canvas.style.height = `${height}px`;
  byId("spacer").style.height = `${whole - height}px`;
  const [pen, colours, left, scale, top] = [freshPen(canvas), palette(), gutter(), timePerPixel(), scroller.scrollTop];
  /** @type {View} */
  const view = {
    pen,
    colours,
    left,
    width: canvas.clientWidth,
    from: shown.from,
    until: shown.from + shown.length,
    x: (time) => left + (time - shown.from) / scale,
  };
  if (view.width <= left) return;
  pen.fillStyle = colours.stripe;
  pen.fillRect(0, 0, left, height);
  for (const { time } of ticks(view)) pen.fillRect(view.x(time), 0, 1, height);
  pen.translate(0, -top);
  for (const lane of lanes.filter((each) => each.bottom > top && each.top < top + height)) {
    paintLane(view, lane, (row) => row.top + row.height > top && row.top < top + height);
  }
  pen.translate(0, top);
  pen.fillStyle = colours.stripe;
  pen.fillRect(0, 0, view.width, AXIS);
  pen.fillStyle = colours.quiet;
  for (const { time, label } of ticks(view)) {
    pen.fillRect(view.x(time), AXIS - 6, 1, 6);
    pen.fillText(label, view.x(time) + 3, 11);
  }
}

/** @param {number} x @param {number} y */
function itemAt(x, y) {
  const lane = lanes.find((each) => each.top <= y && y < each.bottom);
  const row = lane?.rows.find((each) => each.top <= y && y < each.top + each.height);
  const reach = 4 * timePerPixel();
  const exact = row?.bars[firstAfter(row, timeAt(x))];
  const near = exact && exact.from <= timeAt(x) ? exact : row?.bars[firstAfter(row, timeAt(x) - reach)];
  return near && x > gutter() && near.from <= timeAt(x) + reach ? near : (lane?.launch ?? null);
}

/** Brings a new selection into view, wide enough to see. */
function reveal() {
  const { selected } = state;
  if (!selected) return;
  const row =
    "ready" in selected
      ? lanes.find((lane) => lane.launch === selected)
      : lanes.flatMap((lane) => lane.rows).find((each) => each.bars.includes(selected));
  if (row && (row.top < scroller.scrollTop + AXIS || row.top > scroller.scrollTop + scroller.clientHeight - 30)) {
    scroller.scrollTop = row.top - scroller.clientHeight / 2;
  }
  const length = Math.min(shown.length, (selected.until - selected.from) * 300);
  const isOutside = selected.until < shown.from || selected.from > shown.from + shown.length;
  if (isOutside || length < shown.length) show(selected.from - length / 2, length);
}

/** @type {?{x: number, from: number, moved: boolean}} */
let drag = null;
/** @type {typeof state.selected} */
let revealed = null;

canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.clientX, from: shown.from, moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
  if (drag.moved) show(drag.from - (event.clientX - drag.x) * timePerPixel(), shown.length);
});
canvas.addEventListener("pointerup", (event) => {
  if (drag && !drag.moved) {
    revealed = itemAt(event.offsetX, event.offsetY + scroller.scrollTop);
    update({ selected: revealed });
  }
  drag = null;
});
canvas.addEventListener("pointercancel", () => {
  drag = null;
});
canvas.addEventListener("dblclick", (event) => zoom(3, timeAt(event.offsetX)));
canvas.addEventListener(
  "wheel",
  (event) => {
    if (event.ctrlKey || event.metaKey) zoom(1.004 ** -event.deltaY, timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
      show(shown.from + event.deltaX * timePerPixel(), shown.length);
    else return;
    event.preventDefault();
  },
  { passive: false },
);
canvas.addEventListener("keydown", (event) => {
  const move = (/** @type {1 | -1} */ direction) =>
    event.shiftKey ? show(shown.from + (direction * shown.length) / 5, shown.length) : step(direction);
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    "+": () => zoom(2),
    "=": () => zoom(2),
    "-": () => zoom(0.5),
    0: () => show(0, WHOLE),
    Escape: () => update({ selected: null }),
  };
  if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
  actions[event.key]();
  event.preventDefault();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox) return;
  searchBox.focus();
  event.preventDefault();
});
searchBox.addEventListener("input", () => search(searchBox.value));
searchBox.addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));
scroller.addEventListener("scroll", () => show(shown.from, shown.length));
byId("zoom-in").addEventListener("click", () => zoom(2));
byId("zoom-out").addEventListener("click", () => zoom(0.5));
byId("zoom-fit").addEventListener("click", () => show(0, WHOLE));

watch(() => {
  searchBox.value = state.query;
  byId("matches").textContent = state.highlighted ? `${count(state.highlighted.size, "call")} highlighted` : "";
  if (state.selected !== revealed) reveal();
  revealed = state.selected;
  show(shown.from, shown.length);
});

// The lanes of the launches, and the pointer and keys that move through them.
import { afterFirstPaint, byId, freshPen, onKeys, palette } from "./elements.js";
import { AXIS, firstAfter, layOutLanes, paintLane } from "./lanes.js";
import { allExchanges } from "./run.js";
import { select, state, step, update, WHOLE_RUN, watch, zoomBy, zoomOf } from "./state.js";

/** @import { Lane, View } from "./lanes.js" */

const canvas = byId("timeline");
const scroller = byId("scroller");
/** @type {Lane[]} */
let lanes = [];
let isPaintDue = false;

const gutter = () => (canvas.clientWidth < 600 ? 84 : 210);
const timePerPixel = () => state.zoom.length / Math.max(canvas.clientWidth - gutter(), 1);
const timeAt = (/** @type {number} */ x) => state.zoom.from + (x - gutter()) * timePerPixel();

/** @param {number} from */
function panTo(from) {
  update({ zoom: zoomOf(from, state.zoom.length) }, { gesture: "panning" });
}

function paintSoon() {
  if (!isPaintDue) requestAnimationFrame(paintTimeline);
  isPaintDue = true;
}

/** @param {View} view */
function ticks({ from, width, left }) {
  const least = (state.zoom.length * 90) / (width - left);
  const power = 10 ** Math.floor(Math.log10(least));
  const gap = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const [unit, name] = state.zoom.from + state.zoom.length < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.max(0, -Math.floor(Math.log10(gap / unit)));
  const times = Array.from(
    { length: Math.ceil(state.zoom.length / gap) },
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
    from: state.zoom.from,
    until: state.zoom.from + state.zoom.length,
    x: (time) => left + (time - state.zoom.from) / scale,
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

function scrollToSelection() {
  const { selected } = state;
  const isExchange = selected?.kind === "call" || selected?.kind === "request";
  const lane = lanes.find((each) => each.launch === (isExchange ? selected.launch : selected));
  const row = isExchange ? lane?.rows.find((each) => each.bars.includes(selected)) : lane;
  if (row && (row.top < scroller.scrollTop + AXIS || row.top > scroller.scrollTop + scroller.clientHeight - 30)) {
    scroller.scrollTop = row.top - scroller.clientHeight / 2;
  }
}

/** @type {?{x: number, from: number, moved: boolean}} */
let drag = null;

canvas.addEventListener("pointerdown", (event) => {
  drag = { x: event.clientX, from: state.zoom.from, moved: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
  if (drag.moved) panTo(drag.from - (event.clientX - drag.x) * timePerPixel());
});
canvas.addEventListener("pointerup", (event) => {
  if (drag && !drag.moved) select(itemAt(event.offsetX, event.offsetY + scroller.scrollTop));
  drag = null;
});
canvas.addEventListener("pointercancel", () => {
  drag = null;
});
canvas.addEventListener("dblclick", (event) => zoomBy(3, {}, timeAt(event.offsetX)));
canvas.addEventListener(
  "wheel",
  (event) => {
    if (event.ctrlKey || event.metaKey) zoomBy(1.004 ** -event.deltaY, { gesture: "zooming" }, timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) panTo(state.zoom.from + event.deltaX * timePerPixel());
    else return;
    event.preventDefault();
  },
  { passive: false },
);

/** @param {KeyboardEvent} event @param {1 | -1} direction */
function stepOrPan(event, direction) {
  if (event.shiftKey) panTo(state.zoom.from + (direction * state.zoom.length) / 5);
  else step(allExchanges(), direction, { gesture: "keys" });
}

/** @param {1 | -1} direction */
function stepThroughLaunches(direction) {
  const inOrder = lanes.map((lane) => lane.launch);
  step(inOrder, direction, { gesture: "keys" });
}

onKeys(canvas, {
  ArrowLeft: (event) => stepOrPan(event, -1),
  ArrowRight: (event) => stepOrPan(event, 1),
  ArrowUp: () => stepThroughLaunches(-1),
  ArrowDown: () => stepThroughLaunches(1),
  "+": () => zoomBy(2, { gesture: "zooming" }),
  "=": () => zoomBy(2, { gesture: "zooming" }),
  "-": () => zoomBy(0.5, { gesture: "zooming" }),
  0: () => update({ zoom: WHOLE_RUN }),
});
scroller.addEventListener("scroll", paintSoon);

afterFirstPaint(() => {
  lanes = layOutLanes();
  paintTimeline();
  watch(["selected"], scrollToSelection);
  watch(["selected", "finding", "query", "zoom", "look"], paintSoon);
});

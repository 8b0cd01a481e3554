// Lays out a lane for each launch, and paints the lanes for a window of time.
import { duration, size } from "./format.js";
import { groupBy, launches, requests } from "./run.js";
import { state } from "./state.js";

/**
 * @import { Exchange, Launch } from "./run.js"
 * @typedef {{top: number, height: number, bars: Exchange[]}} Row
 * @typedef {{launch: Launch, top: number, bottom: number, rows: Row[], flagged: [Exchange, Row][]}} Lane
 * @typedef {{pen: CanvasRenderingContext2D, colours: Record<string, string>, from: number, until: number, left: number,
 *   width: number, x: (time: number) => number}} View
 */

export const AXIS = 24;
const HEAD = 26;

/** Puts each item in the first row that is free. @template {Exchange} T @param {T[]} items */
function pack(items) {
  /** @type {T[][]} */
  const rows = [];
  for (const item of items) {
    const free = rows.find((row) => row[row.length - 1].until <= item.from);
    if (free) free.push(item);
    else rows.push([item]);
  }
  return rows;
}

/** @param {Exchange} bar */
function flag(bar) {
  if (bar.kind === "request") return bar.call ? "" : `${bar.injected.length > 0 ? "◆" : ""}${bar.failed ? "✕" : ""}`;
  const injected =
    bar.remarks?.injected.length || bar.requests.some((request) => request.injected.length > 0) ? "◆" : "";
  if (bar.outcome === "open") return `${injected}▶`;
  return bar.failed ? `${injected}${bar.outcome === "reset" ? "↯" : "✕"}` : injected;
}

export function layOutLanes() {
  const looseOf = groupBy(
    requests.filter((request) => !request.call),
    (request) => request.launch,
  );
  let bottom = AXIS;
  const ordered = launches.toSorted((a, b) => a.from - b.from);
  return ordered.map((launch) => {
    const packedCalls = pack(launch.calls);
    const height = packedCalls.length > 40 ? 5 : 17;
    /** @type {Lane} */
    const lane = { launch, top: bottom, bottom, rows: [], flagged: [] };
    bottom += HEAD;
    const add = (/** @type {Exchange[]} */ bars, /** @type {number} */ rowHeight) => {
      if (bars.length === 0) return;
      const row = { top: bottom, height: rowHeight, bars };
      lane.rows.push(row);
      for (const bar of bars) if (flag(bar)) lane.flagged.push([bar, row]);
      bottom += rowHeight;
    };
    for (const row of packedCalls) {
      add(row, height);
      for (const under of pack(row.flatMap((call) => call.requests))) add(under, 7);
    }
    for (const row of pack(looseOf.get(launch) ?? [])) add(row, 7);
    bottom = Math.max(bottom + 5, lane.top + 40);
    return { ...lane, bottom };
  });
}

/** The position of the first bar that ends at or after `time`. @param {Row} row @param {number} time */
export function firstAfter(row, time) {
  let [low, high] = [0, row.bars.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (row.bars[middle].until < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {View} view @param {{from: number, until: number}} bar @returns {[number, number]} */
function extent(view, bar) {
  const left = Math.max(view.x(bar.from), view.left - 2);
  return [left, Math.max(Math.min(view.x(bar.until), view.width + 2) - left - 0.5, 1.5)];
}

/** @param {Exchange} bar */
function isDimmed(bar) {
  return state.highlighted !== null && !state.highlighted.has(bar);
}

/** @param {Exchange} bar */
function shade(bar) {
  if (bar.failed) return "error";
  if (bar.kind === "request") return "api";
  if (bar.outcome === "open") return "warning";
  return bar.name.startsWith("Get") || bar.name === "ValidateProviderConfig" ? "schema" : "call";
}

/** @param {View} view @param {Row} row */
function paintRow(view, row) {
  const { pen, colours } = view;
  // Of the bars that share a pixel, one dimmed and one bright are enough.
  const painted = [-Infinity, -Infinity];
  for (let index = firstAfter(row, view.from); index < row.bars.length && row.bars[index].from <= view.until; index++) {
    const bar = row.bars[index];
    const [[left, width], dimmed] = [extent(view, bar), isDimmed(bar)];
    if (left + width < painted[+dimmed] + 1 && !bar.failed && bar !== state.selected) continue;
    painted[+dimmed] = left + width;
    pen.globalAlpha = dimmed ? 0.2 : 1;
    pen.fillStyle = colours[shade(bar)];
    pen.fillRect(left, row.top, width, row.height - 2);
    if (bar.kind === "call" && width > 40 && row.height > 12) {
      const label = bar.type ? `${bar.resource.name} ${bar.name}` : bar.name;
      const room = Math.floor((width - 8) / 6.6);
      pen.fillStyle = colours.card;
      pen.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, left + 4, row.top + 8, width - 8);
    }
    if (bar === state.selected) {
      [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [1, colours.text, 2];
      pen.strokeRect(left - 1, row.top - 1, width + 2, row.height);
    }
  }
  pen.globalAlpha = 1;
}

const mostMemory = launches.reduce((most, launch) => Math.max(most, launch.peak ?? 0), 1);

/** Memory is to the scale of the run's largest peak, and CPU to that of one core. @param {View} view @param {Lane} lane */
function paintUsage({ pen, colours, x }, { launch, top }) {
  const [floor, height] = [top + HEAD - 4, HEAD - 8];
  const [memory, cpu] = [new Path2D(), new Path2D()];
  let [lastAt, lastCpu] = [launch.from, 0];
  memory.moveTo(x(launch.from), floor);
  for (const [at, used, bytes] of launch.samples) {
    memory.lineTo(x(at), floor - (height * bytes) / mostMemory);
    const level = floor - height * Math.min(1, (used - lastCpu) / Math.max(at - lastAt, 1));
    cpu.lineTo(x(lastAt), level);
    cpu.lineTo(x(at), level);
    [lastAt, lastCpu] = [at, used];
  }
  // A launch may end before its first sample. Its totals are known all the same.
  const last = launch.samples.at(-1)?.[2] ?? launch.peak ?? 0;
  memory.lineTo(x(launch.until), floor - (height * last) / mostMemory);
  memory.lineTo(x(launch.until), floor);
  const level =
    floor - height * Math.min(1, Math.max(0, (launch.cpu ?? 0) - lastCpu) / Math.max(launch.until - lastAt, 1));
  cpu.lineTo(x(lastAt), level);
  cpu.lineTo(x(launch.until), level);
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [colours.memory, colours.cpu, 1.25];
  pen.fill(memory);
  pen.stroke(cpu);
}

/** Outlined, so that it can be read on a bar. @param {View} view @param {string} text @param {number} x @param {number} y @param {string} colour */
function paintFlag({ pen, colours, width }, text, x, y, colour) {
  pen.save();
  [pen.font, pen.strokeStyle, pen.lineWidth, pen.fillStyle] = [
    "bold 12px system-ui, sans-serif",
    colours.card,
    3,
    colours[colour],
  ];
  const left = Math.min(x + 3, width - pen.measureText(text).width - 2);
  pen.strokeText(text, left, y);
  pen.fillText(text, left, y);
  pen.restore();
}

/** @param {View} view @param {Lane} lane @param {(row: Row) => boolean} isVisible */
export function paintLane(view, lane, isVisible) {
  const [{ pen, colours }, { launch }] = [view, lane];
  const isPicked = state.selected === launch || state.highlighted?.has(launch);
  pen.fillStyle = colours.marked;
  if (isPicked) pen.fillRect(0, lane.top, view.left, lane.bottom - lane.top);
  pen.fillStyle = colours.line;
  pen.fillRect(0, lane.bottom - 1, view.width, 1);
  pen.fillStyle = colours[launch.failure ? "error" : "text"];
  pen.font = `${isPicked ? "bold " : ""}12px system-ui, sans-serif`;
  const isNarrow = view.left < 120;
  pen.fillText(
    `${launch.id} ${isNarrow ? launch.title.split(/[/ ]/)[1] : launch.title}`,
    10,
    lane.top + 13,
    view.left - 16,
  );
  [pen.font, pen.fillStyle] = ["11px system-ui, sans-serif", colours.quiet];
  const usage = launch.peak === null || isNarrow ? "" : ` · ${size(launch.peak)} · ${duration(launch.cpu ?? 0)} CPU`;
  pen.fillText(launch.purpose + usage, 10, lane.top + 28, view.left - 16);

  pen.save();
  pen.beginPath();
  pen.rect(view.left, lane.top, view.width, lane.bottom - lane.top);
  pen.clip();
  paintUsage(view, lane);
  const [left, width] = extent(view, { from: launch.from, until: launch.ready });
  pen.fillStyle = colours.start;
  if (launch.ready >= view.from) pen.fillRect(left, lane.top + HEAD - (lane.rows.length > 0 ? 0 : 3), width, 13);
  for (const row of lane.rows) if (isVisible(row)) paintRow(view, row);
  const lastFlag = new Map();
  for (const [bar, row] of lane.flagged) {
    const x = view.x(Math.min(bar.until, view.until));
    if (bar.until < view.from || bar.from > view.until || !isVisible(row) || x < (lastFlag.get(row) ?? -Infinity) + 10)
      continue;
    lastFlag.set(row, x);
    paintFlag(view, flag(bar), x, row.top + row.height / 2, bar.failed ? "error" : "warning");
  }
  if (launch.injected.length > 0) paintFlag(view, "◆ delayed", view.x(launch.from), lane.top + 13, "warning");
  if (launch.failure && launch.until <= view.until)
    paintFlag(view, launch.crash ? "✕ crashed" : "✕ ended", view.x(launch.until), lane.top + 13, "error");
  pen.restore();
}

// Calls summed by resource, type or kind, in a table that sorts by any column.
import { afterFirstPaint, button, byId, element, tableRow } from "./elements.js";
import { duration, size } from "./format.js";
import { calls, groupBy } from "./run.js";
import { search } from "./state.js";

/** @import { Call } from "./run.js" */

const MOST_ROWS = 200;

/** @type {Record<string, (call: Call) => string>} */
const GROUPINGS = {
  Resource: (call) => (call.type ? call.resource.name : ""),
  Type: (call) => call.type,
  "Call kind": (call) => call.name,
};

/** @type {[string, (value: number) => string][]} */
const COLUMNS = [
  ["Calls", String],
  ["Failed", String],
  ["Total", duration],
  ["p95", duration],
  ["Max", duration],
  ["Largest", size],
];

/** Column -1 is the name. */
const order = { grouping: calls.some((call) => call.type) ? "Resource" : "Call kind", column: 2, descending: true };

/** @param {Call[]} group */
function figuresOf(group) {
  const times = group.map((call) => call.until - call.from).sort((a, b) => a - b);
  let failed = 0;
  let total = 0;
  let largest = 0;
  for (const call of group) {
    failed += Number(call.failed);
    total += call.until - call.from;
    largest = Math.max(largest, call.bytes ?? 0, call.figures?.[4] ?? 0);
  }
  return [group.length, failed, total, times[Math.ceil(times.length * 0.95) - 1], times[times.length - 1], largest];
}

/** @param {string} title @param {number} column */
function columnHeading(title, column) {
  const isSorted = order.column === column;
  const sort = () => {
    Object.assign(order, { column, descending: isSorted ? !order.descending : column >= 0 });
    showTable();
    byId("table").querySelectorAll("button")[column + 1].focus();
  };
  const cell = element("th", "", button("link", sort, title, isSorted ? (order.descending ? " ▾" : " ▴") : ""));
  if (isSorted) cell.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
  return cell;
}

function showTable() {
  const groups = [...groupBy(calls, GROUPINGS[order.grouping])].filter(([name]) => name);
  const rows = groups.map(([name, group]) => ({ name, figures: figuresOf(group) }));
  const collator = new Intl.Collator("en", { numeric: true });
  const sign = order.descending ? -1 : 1;
  rows.sort(
    (a, b) =>
      sign * (order.column < 0 ? collator.compare(a.name, b.name) : a.figures[order.column] - b.figures[order.column]),
  );
  const body = rows.slice(0, MOST_ROWS).map(({ name, figures }) => {
    const link = button("link", () => search(name), name);
    return tableRow([link, ...figures.map((figure, column) => COLUMNS[column][1](figure))]);
  });
  const head = element(
    "tr",
    "",
    columnHeading(order.grouping, -1),
    ...COLUMNS.map(([title], column) => columnHeading(title, column)),
  );
  byId("table").replaceChildren(element("thead", "", head), element("tbody", "", ...body));
  byId("table-note").textContent =
    rows.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${rows.length} in this order.` : "";
  for (const tab of byId("groupings").children)
    tab.setAttribute("aria-pressed", String(tab.textContent === order.grouping));
}

for (const grouping of Object.keys(GROUPINGS)) {
  const choose = () => {
    order.grouping = grouping;
    showTable();
  };
  byId("groupings").append(button("", choose, grouping));
}
afterFirstPaint(showTable);

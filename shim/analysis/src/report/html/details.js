// The panel that describes what is selected.
import { button, byId, codeBlock, command, copyButton, element, prose, tableRow } from "./elements.js";
import { findingText } from "./findings.js";
import { count, duration, size } from "./format.js";
import { urlOfState } from "./history.js";
import { crashBlock } from "./overview.js";
import { overview, texts, titleOf } from "./run.js";
import { select, state, update, watch, zoomOf } from "./state.js";

/** @import { ApiRequest, Call, Exchange, Inside, Item, Launch, Phase, Resource } from "./run.js" */

const MOST_LISTED = 200;

/** Rows whose value is unknown are left out. @param {[string, ...(Node | string | null | false)[]][]} rows */
function facts(rows) {
  const known = rows.filter((row) => row[1]);
  return element("table", "", ...known.map((row) => tableRow(row.map((cell) => cell || ""))));
}

/** @param {Item} item @param {string} [words] */
function linkTo(item, words = titleOf(item)) {
  const follow = () => {
    select(item);
    byId("details").focus({ preventScroll: true });
  };
  return button("link", follow, words);
}

/** @param {string} text @param {string} what */
function heading(text, what) {
  return element("div", "toolbar", element("h2", "", text), copyButton(text, what));
}

/** @param {?string} failure @param {string[]} injected */
function alerts(failure, injected) {
  const faults = injected.map((rule) => element("p", "warning", `◆ Injected: ${rule}`));
  if (!failure) return faults;
  return [element("p", "error", "✕ ", ...prose(failure), copyButton(failure, "the error")), ...faults];
}

/** @param {{from: number, until: number}} item @returns {[string, string][]} */
function timing({ from, until }, verb = "Took") {
  return [
    ["Started at", duration(from)],
    [verb, duration(until - from)],
  ];
}

/** @param {number[]} parts The position of each part's words, and then its time. */
function timeSpent(parts) {
  const lines = [];
  for (let index = 0; index < parts.length; index += 2) {
    lines.push(element("p", "", element("b", "", duration(parts[index + 1])), ` ${texts[parts[index]]}`));
  }
  return lines.length > 0 ? [element("h3", "", "What it waited for"), ...lines] : [];
}

/** @param {Inside} inside */
function insideProvider({ caption, sentences, stacks }) {
  return [
    element("h3", "", "Inside the provider"),
    element("p", "quiet", caption),
    ...sentences.map((sentence) => element("p", "", texts[sentence])),
    ...stacks.flatMap(([title, frames]) => [element("p", "", texts[title]), codeBlock(texts[frames], "the stack")]),
  ];
}

/** @param {string} noun @param {Exchange[]} exchanges */
function listed(noun, exchanges) {
  const lines = exchanges.slice(-MOST_LISTED).map((each) => {
    const words = each.kind === "call" ? `${each.name}: ${each.outcome}` : `${titleOf(each)}: ${each.result}`;
    const sent = each.bytes === null ? "" : `, ${size(each.bytes)} sent`;
    const figures = element("span", "quiet", ` (${duration(each.until - each.from)}${sent})`);
    return element("p", "", linkTo(each, `${each.failed ? "✕ " : ""}${words}`), figures);
  });
  const title = count(exchanges.length, noun) + (exchanges.length > MOST_LISTED ? `, the last ${MOST_LISTED}` : "");
  return lines.length > 0 ? [element("h3", "", title), ...lines] : [];
}

/** @param {number[]} figures */
function traffic(figures) {
  const both = (/** @type {number} */ index) => [figures[index], figures[index + 4]];
  return facts([
    ["", "Request", "Response"],
    ["Bytes", ...both(0).map(size)],
    ["Messages", ...both(1).map(String)],
    ["DATA frames", ...both(2).map(String)],
    ["Largest frame", ...both(3).map(size)],
  ]);
}

/** @param {string} option @param {string} value */
function inTerminal(option, value) {
  const word = /^[\w.]+$/.test(value) ? value : `'${value.replaceAll("'", "'\\''")}'`;
  return [
    element("h3", "", "In a terminal"),
    element("p", "", ...command(`tfshim show ${overview.id} ${option} ${word}`)),
  ];
}

/** @param {Call} call */
function describeCall(call) {
  const { figures, remarks } = call;
  const ending = remarks?.interrupted ? "interrupted" : call.outcome;
  return [
    heading(call.resource.name, "the address"),
    element("p", "quiet", `${call.name} · ${call.id} · ${ending}${remarks?.cached ? " · from the cache" : ""}`),
    ...alerts(remarks?.failure ?? null, remarks?.injected ?? []),
    ...(call.outcome === "lost" ? alerts(call.launch.failure, []) : []),
    ...(remarks?.diagnostics ?? []).flatMap(({ severity, summary, detail }) => [
      element("h3", severity, `${severity}: `, ...prose(summary)),
      element("p", "said", ...prose(detail), copyButton(`${summary}\n${detail}`, `the ${severity}`)),
    ]),
    ...timeSpent(call.parts),
    ...(remarks?.inside ? insideProvider(remarks.inside) : []),
    ...listed("API request", call.requests),
    element("h3", "", "Timing"),
    facts([
      ["Directory", call.launch.directory],
      ["Phase", linkTo(call.resource.phase)],
      ["Launch", linkTo(call.launch, call.launch.id)],
      ...timing(call, figures ? "Took" : "Open for"),
      ["First response byte", figures?.[8] ? duration(figures[8]) : null],
      ["Stalled on flow control", figures?.[9] ? duration(figures[9]) : null],
    ]),
    ...(figures ? [element("h3", "", "On the wire"), traffic(figures)] : []),
    ...inTerminal("--call", call.id),
  ];
}

/** @param {Resource} resource */
function describeResource(resource) {
  const marks = [resource.phase.name, resource.work, resource.isCritical && "on the critical path"];
  return [
    heading(resource.name, "the address"),
    element("p", "quiet", marks.filter(Boolean).join(" · ")),
    facts([["Command", resource.phase.place], ...timing(resource)]),
    ...timeSpent(resource.parts),
    ...listed("call", resource.calls),
    ...(resource.work ? inTerminal("--address", resource.name) : []),
  ];
}

/** @param {Phase} phase */
function describePhase(phase) {
  const critical = phase.resources.filter((resource) => resource.isCritical).slice(0, MOST_LISTED);
  const line = (/** @type {Resource} */ each) => element("p", "", linkTo(each), ` ${duration(each.until - each.from)}`);
  return [
    element("h2", "", phase.name),
    facts([["Command", phase.place], ...timing(phase)]),
    ...(critical.length > 0 ? [element("h3", "", "Critical path"), ...critical.map(line)] : []),
  ];
}

/** @param {Launch} launch */
function describeLaunch(launch) {
  return [
    element("h2", "", launch.title),
    element("p", "quiet", `Launch ${launch.id} · for ${launch.purpose}`),
    ...alerts(launch.failure, launch.injected),
    facts([
      ["Directory", launch.directory],
      ["Phase", launch.phase],
      ...timing(launch, "Lived for"),
      ["Start-up", duration(launch.ready - launch.from)],
      ["CPU time", launch.cpu !== null && duration(launch.cpu)],
      ["Peak memory", launch.peak !== null && size(launch.peak)],
      ["Ended with", launch.exit],
    ]),
    ...(launch.crash ? [crashBlock(launch)] : []),
  ];
}

/** @param {ApiRequest} request */
function describeRequest(request) {
  return [
    heading(titleOf(request), "the request"),
    element("p", "quiet", `API request · ${request.id}${request.failed ? "" : ` · ${request.result}`}`),
    ...alerts(request.failed ? request.result : null, request.injected),
    facts([
      ["Server", request.server],
      ["Directory", request.launch.directory],
      ...timing(request),
      ["Sent", request.bytes !== null && size(request.bytes)],
      ["Received", request.received !== null && size(request.received)],
    ]),
    element("h3", "", "Its call"),
    element("p", "", request.call ? linkTo(request.call) : "That is not certain."),
  ];
}

/** @param {Item} item */
function describe(item) {
  switch (item.kind) {
    case "call":
      return describeCall(item);
    case "request":
      return describeRequest(item);
    case "resource":
      return describeResource(item);
    case "phase":
      return describePhase(item);
    case "launch":
      return describeLaunch(item);
    case "finding":
      return [element("h2", "", ...prose(item.summary)), ...findingText(item)];
  }
}

/** @param {Item} item */
function actionsOn(item) {
  const actions = element("div", "buttons actions");
  if ("from" in item) {
    const length = item.until - item.from;
    actions.append(button("", () => update({ zoom: zoomOf(item.from - length / 10, length * 1.2) }), "Zoom to it"));
  }
  const link = copyButton(urlOfState, "link to this", "Copy link");
  actions.append(
    link,
    button("close", () => update({ selected: null }), "Close"),
  );
  return actions;
}

watch(["selected"], () => {
  const { selected } = state;
  document.body.classList.toggle("has-selection", selected !== null);
  byId("selection").replaceChildren(...(selected ? [actionsOn(selected), ...describe(selected)] : []));
  byId("details").scrollTop = 0;
  byId("spoken").textContent = selected ? titleOf(selected) : "";
});

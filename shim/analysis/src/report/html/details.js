// The panel that describes what is selected.
import { byId, duration, element, size, tableRow } from "./format.js";
import { launches } from "./run.js";
import { state, watch } from "./state.js";

/** @import { ApiRequest, Call, Launch } from "./run.js" */

const MOST_REQUESTS = 200;

/** Rows whose value is unknown are left out. @param {(string | null | false)[][]} rows */
function facts(rows) {
  return element("table", "", ...rows.filter((row) => row[1]).map((row) => tableRow(row.map(String))));
}

/** @param {?string} failure @param {string[]} injected */
function alerts(failure, injected) {
  const faults = injected.map((rule) => element("p", "warning", `◆ Injected: ${rule}`));
  return failure ? [element("p", "error", `✕ ${failure}`), ...faults] : faults;
}

/** @param {Launch} launch */
function place(launch) {
  return [
    ["Directory", launch.directory],
    ["Phase", launch.phase],
  ];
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

/** @param {Call} call */
function describeCall(call) {
  const { figures, remarks } = call;
  const listed = call.requests.slice(-MOST_REQUESTS).map((request) => {
    const words = `${request.failed ? "✕ " : ""}${request.name}${request.path ?? ""}: ${request.result}`;
    const sent = request.bytes === null ? "" : `, ${size(request.bytes)} sent`;
    return element("p", "", words, element("span", "quiet", ` (${duration(request.until - request.from)}${sent})`));
  });
  return [
    element("h3", "", call.address || call.type || launches[call.launch].title),
    element(
      "p",
      "quiet",
      `${call.rpc} · ${call.id} · ${remarks?.interrupted ? "interrupted" : call.outcome}${remarks?.cached ? " · from the schema cache" : ""}`,
    ),
    ...alerts(remarks?.failure ?? null, remarks?.injected ?? []),
    element("h3", "", "Timing"),
    facts([
      ...place(launches[call.launch]),
      ["Started at", duration(call.from)],
      [figures ? "Took" : "Open for", duration(call.until - call.from)],
      ["First response byte", figures?.[8] ? duration(figures[8]) : null],
      ["Stalled on flow control", figures?.[9] ? duration(figures[9]) : null],
    ]),
    ...(figures ? [element("h3", "", "On the wire"), traffic(figures)] : []),
    ...(remarks?.diagnostics ?? []).flatMap((each) => [
      element("h3", each.severity, `${each.severity}: ${each.summary}`),
      element("p", "said", each.detail),
    ]),
    ...(listed.length > 0 ? [element("h3", "", `API requests (${call.requests.length})`), ...listed] : []),
  ];
}

/** @param {Launch} launch */
function describeLaunch(launch) {
  return [
    element("h3", "", launch.title),
    element("p", "quiet", `Launch ${launch.id} · for ${launch.purpose}`),
    ...alerts(launch.failure, launch.injected),
    facts([
      ...place(launch),
      ["Started at", duration(launch.from)],
      ["Start-up", duration(launch.ready - launch.from)],
      ["Lived for", duration(launch.until - launch.from)],
      ["CPU time", launch.cpu !== null && duration(launch.cpu)],
      ["Peak memory", launch.peak !== null && size(launch.peak)],
      ["Ended with", launch.exit],
    ]),
  ];
}

/** @param {ApiRequest} request */
function describeRequest(request) {
  return [
    element("h3", "", `${request.name}${request.path ?? ""}`),
    element("p", request.failed ? "error" : "quiet", `${request.result}${request.injected ? " · injected" : ""}`),
    facts([
      ...place(launches[request.launch]),
      ["Started at", duration(request.from)],
      ["Took", duration(request.until - request.from)],
      ["Sent", request.bytes !== null && size(request.bytes)],
      ["Call", request.call?.id ?? "not certain"],
    ]),
  ];
}

function describeSelection() {
  const { selected } = state;
  if (selected) {
    if ("rpc" in selected) return describeCall(selected);
    return "ready" in selected ? describeLaunch(selected) : describeRequest(selected);
  }
  return [
    element("h3", "", "Nothing is selected"),
    element(
      "p",
      "quiet",
      "Select a finding, a call or a launch. Drag to pan; Ctrl and the wheel, or a double click, zooms.",
    ),
    element(
      "p",
      "quiet",
      "Keys: / searches. On the timeline, ← and → select calls, + and − zoom, Shift with an arrow pans, and 0 shows the whole run.",
    ),
  ];
}

watch(() => byId("details").replaceChildren(...describeSelection()));

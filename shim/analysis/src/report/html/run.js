// Unpacks the data that data.rs and rows.rs wrote. Times are microseconds since the run began.
import { byId } from "./elements.js";

/**
 * @typedef {{id: string, command: string, started: string, duration: number, ending: string, failed: boolean,
 *   running: boolean, headline: string, versions: string[], notes: string[], wallTime: [string, number][],
 *   criticalPath: string[][], operations: string[][]}} Overview
 * @typedef {{passes: number, fails: number, compared: string[]}} Limit
 * @typedef {{kind: "finding", id: string, name: string, level: "error" | "warning" | "note", summary: string,
 *   evidence: string[], advice: string, launches: number[], subjects: string[], limit: ?Limit}} Finding
 * @typedef {{kind: "launch", id: string, title: string, purpose: string, from: number, ready: number, until: number,
 *   exit: ?string, cpu: ?number, peak: ?number, failure: ?string, injected: string[], crash: ?[string, boolean][],
 *   phase: ?string, directory: ?string, samples: [at: number, cpu: number, memory: number][], calls: Call[]}} Launch
 * @typedef {{id: string, name: string, from: number, until: number, failed: boolean}} Timed
 * @typedef {Timed & {kind: "phase", place: ?string, resources: Resource[]}} Phase
 * @typedef {Timed & {kind: "resource", phase: Phase, work: string, isCritical: boolean, parts: number[],
 *   calls: Call[]}} Resource
 * @typedef {{caption: string, sentences: number[], stacks: [title: number, frames: number][]}} Inside
 * @typedef {{failure: ?string, diagnostics: {severity: string, summary: string, detail: string}[], injected: string[],
 *   cached: boolean, interrupted: boolean, inside: ?Inside}} Remarks
 * @typedef {Timed & {kind: "call", launch: Launch, resource: Resource, type: string, outcome: string, bytes: ?number,
 *   figures: ?number[], parts: number[], remarks: ?Remarks, requests: ApiRequest[]}} Call
 * @typedef {Timed & {server: string, path: ?string, bytes: ?number, received: ?number, result: string,
 *   wasReset: boolean, injected: string[]}} RequestFacts
 * @typedef {RequestFacts & {kind: "request", launch: Launch, call: ?Call}} ApiRequest
 * @typedef {Call | ApiRequest} Exchange
 * @typedef {Finding | Launch | Phase | Resource | Exchange} Item
 */

/**
 * @type {{overview: Overview, findings: Finding[], launches: Launch[], rows: {texts: string[], phases: Phase[],
 *   resources: [number, number, number, number, number, number, number, number[]][],
 *   calls: [number, number, number, number, number, number, number, number, ?number[], number[], ?Remarks][],
 *   requests: (RequestFacts & {launch: number, call: ?string})[]}}}
 */
const packed = JSON.parse(byId("data").textContent ?? "").data;

export const overview = packed.overview;
export const texts = packed.rows.texts;
/** @type {Finding[]} */
export const findings = packed.findings.map((each, index) => ({ ...each, kind: "finding", id: `F${index + 1}` }));
/** @type {Launch[]} */
export const launches = packed.launches.map((each) => ({ ...each, kind: "launch", calls: [] }));
/** @type {Phase[]} */
export const phases = packed.rows.phases.map((each) => ({ ...each, kind: "phase", resources: [] }));

/** @type {Resource[]} */
export const resources = packed.rows.resources.map(([phase, name, work, from, length, failed, isCritical, parts]) => ({
  kind: "resource",
  id: `${phases[phase].id}:${texts[name]}`,
  name: texts[name],
  from,
  until: from + length,
  failed: failed === 1,
  phase: phases[phase],
  work: texts[work],
  isCritical: isCritical === 1,
  parts,
  calls: [],
}));

/** In the order of their starts. @type {Call[]} */
export const calls = packed.rows.calls.map(
  ([number, launch, resource, rpc, type, outcome, from, length, figures, parts, remarks]) => ({
    kind: "call",
    id: `${launches[launch].id}.${number}`,
    name: texts[rpc],
    from,
    until: from + length,
    failed: Boolean(remarks?.failure),
    launch: launches[launch],
    resource: resources[resource],
    type: texts[type],
    outcome: texts[outcome],
    bytes: figures ? figures[0] : null,
    figures,
    parts,
    remarks,
    requests: [],
  }),
);

/** Made on first need, since many pages open without it. @type {?Map<string, Call>} */
let callsById = null;

/** @param {?string} id */
function callWith(id) {
  if (id === null) return null;
  callsById ??= new Map(calls.map((call) => [call.id, call]));
  return callsById.get(id) ?? null;
}

/** @type {ApiRequest[]} */
export const requests = packed.rows.requests.map((each) => ({
  ...each,
  kind: "request",
  launch: launches[each.launch],
  call: callWith(each.call),
}));
requests.sort((a, b) => a.from - b.from);
const requestsById = new Map(requests.map((request) => [request.id, request]));

for (const resource of resources) resource.phase.resources.push(resource);
for (const request of requests) request.call?.requests.push(request);
for (const call of calls) {
  call.resource.calls.push(call);
  call.launch.calls.push(call);
}

/** @param {string[]} ids @returns {Exchange[]} */
export function exchangesWith(ids) {
  return ids.flatMap((id) => requestsById.get(id) ?? callWith(id) ?? []);
}

/** @param {string} id @returns {?Item} */
export function itemWith(id) {
  const others = [...findings, ...launches, ...phases, ...resources];
  return exchangesWith([id])[0] ?? others.find((item) => item.id === id) ?? null;
}

/** Calls and API requests, in the order of their starts. @returns {Exchange[]} */
export function allExchanges() {
  return requests.length === 0 ? calls : [...calls, ...requests].sort((a, b) => a.from - b.from);
}

/** @param {Item} item */
export function titleOf(item) {
  if (item.kind === "launch") return `Launch ${item.id} of ${item.title}`;
  if (item.kind === "call") return `${item.name} of ${item.resource.name}`;
  return item.kind === "request" ? `${item.name}${item.path ?? ""}` : item.name;
}

/** @template T, K @param {T[]} items @param {(item: T) => K} keyOf */
export function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

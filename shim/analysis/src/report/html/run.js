// Unpacks the data that mod.rs wrote. Times are microseconds since the run began.
import { byId } from "./format.js";

/**
 * @typedef {{kind: string, level: "error" | "warning" | "note", summary: string, evidence: string[], advice: string,
 *   launches: number[], calls: string[]}} Finding
 * @typedef {{id: string, command: string, started: string, duration: number, ending: string, failed: boolean,
 *   running: boolean, headline: string, versions: string[], notes: string[], wallTime: [string, number][],
 *   criticalPath: string[][], findings: Finding[]}} Overview
 * @typedef {{id: string, title: string, purpose: string, from: number, ready: number, until: number, exit: ?string,
 *   cpu: ?number, peak: ?number, failure: ?string, injected: string[], crash: ?[string, boolean][],
 *   phase: ?string, directory: ?string, samples: [at: number, cpu: number, memory: number][]}} Launch
 * @typedef {{failure: ?string, diagnostics: {severity: string, summary: string, detail: string}[], injected: string[],
 *   cached: boolean, interrupted: boolean}} Remarks
 * @typedef {{launch: number, call: ?Call, name: string, path: ?string, from: number, until: number, bytes: ?number,
 *   result: string, failed: boolean, injected: boolean}} ApiRequest
 * @typedef {{id: string, launch: number, rpc: string, type: string, address: string, outcome: string, from: number,
 *   until: number, bytes: ?number, failed: boolean, figures: ?number[], remarks: ?Remarks,
 *   requests: ApiRequest[]}} Call
 */

/**
 * @type {{overview: Overview, launches: Launch[], names: string[],
 *   calls: [string, number, number, number, number, number, number, number, ?number[], ?Remarks][],
 *   requests: [number, ?string, string, ?string, number, number, ?number, string, boolean, boolean][]}}
 */
const packed = JSON.parse(byId("data").textContent ?? "").data;

export const overview = packed.overview;
export const launches = packed.launches;

/** In the order of their starts. @type {Call[]} */
export const calls = packed.calls
  .map(([id, launch, rpc, type, address, outcome, from, length, figures, remarks]) => ({
    id,
    launch,
    rpc: packed.names[rpc],
    type: packed.names[type],
    address: packed.names[address],
    outcome: packed.names[outcome],
    from,
    until: from + length,
    bytes: figures ? figures[0] : null,
    failed: Boolean(remarks?.failure),
    figures,
    remarks,
    requests: [],
  }))
  .sort((a, b) => a.from - b.from);

/** Made on first need, since most pages open without it. @type {?Map<string, Call>} */
let callsById = null;

/** @param {string} id */
export function callWith(id) {
  callsById ??= new Map(calls.map((call) => [call.id, call]));
  return callsById.get(id) ?? null;
}

/** @type {ApiRequest[]} */
export const requests = packed.requests
  .map(([launch, id, name, path, from, length, bytes, result, failed, injected]) => {
    return {
      launch,
      call: id === null ? null : callWith(id),
      name,
      path,
      from,
      until: from + length,
      bytes,
      result,
      failed,
      injected,
    };
  })
  .sort((a, b) => a.from - b.from);

for (const request of requests) request.call?.requests.push(request);

/** @template T @param {T[]} items @param {(item: T) => string} key */
export function groupBy(items, key) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return groups;
}

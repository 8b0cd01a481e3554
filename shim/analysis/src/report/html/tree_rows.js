// Which rows the tree of phases, resources, calls and API requests has, as it is folded and unfolded.
import { count } from "./format.js";
import { groupBy, phases, requests } from "./run.js";

/**
 * @import { ApiRequest, Exchange, Phase, Resource } from "./run.js"
 * @typedef {{kind: "group", name: string, members: Branch[]}} Group
 * @typedef {Phase | Resource | Exchange | Group} Branch
 * @typedef {{branch: Branch, level: number, position: number, siblings: number}} TreeRow
 */

/** A phase with more resources than this shows only those that tell something, and folds the rest. */
const MOST_UNFOLDED = 6;
const LONGEST_SHOWN = 3;

/** @param {ApiRequest} request */
function phaseOfLooseRequest(request) {
  return request.launch.calls.at(-1)?.resource.phase;
}

const looseRequests = groupBy(
  requests.filter((request) => !request.call),
  phaseOfLooseRequest,
);

/** @param {Phase} phase @returns {Branch[]} */
function arrange(phase) {
  const lengths = Float64Array.from(phase.resources, ({ from, until }) => until - from).sort();
  const longerThan = lengths.at(-LONGEST_SHOWN - 1) ?? 0;
  const tells = (/** @type {Resource} */ resource) =>
    phase.resources.length <= MOST_UNFOLDED ||
    resource.isCritical ||
    resource.failed ||
    resource.until - resource.from > longerThan ||
    resource.calls.some((call) => call.outcome === "open");
  const parted = groupBy(phase.resources, tells);
  /** @type {Branch[]} */
  const branches = parted.get(true) ?? [];
  const rest = parted.get(false);
  if (rest) branches.push({ kind: "group", name: `${rest.length.toLocaleString("en")} more`, members: rest });
  const loose = looseRequests.get(phase);
  if (loose)
    branches.push({ kind: "group", name: `${count(loose.length, "API request")} of no certain call`, members: loose });
  return branches;
}

const branchesOfPhases = new Map(phases.map((phase) => [phase, arrange(phase)]));

/** @param {Branch} branch @returns {Branch[]} */
export function childrenOf(branch) {
  if (branch.kind === "phase") return branchesOfPhases.get(branch) ?? [];
  if (branch.kind === "group") return branch.members;
  if (branch.kind === "resource") return branch.calls;
  return branch.kind === "call" ? branch.requests : [];
}

/** @param {Branch} branch @returns {Branch | undefined} */
export function parentOf(branch) {
  if (branch.kind === "phase") return undefined;
  if (branch.kind === "group") return phases.find((phase) => childrenOf(phase).includes(branch));
  if (branch.kind === "call") return branch.resource;
  if (branch.kind === "request" && branch.call) return branch.call;
  const phase = branch.kind === "resource" ? branch.phase : phaseOfLooseRequest(branch);
  return phase && (childrenOf(phase).find((each) => each.kind === "group" && each.members.includes(branch)) ?? phase);
}

const longestPhase = phases.reduce((longest, { from, until }) => Math.max(longest, until - from), 0);

/** At first, the phases that took much of the time or that failed. @type {Set<Branch>} */
export const unfolded = new Set(
  phases.filter((phase) => phase.until - phase.from >= longestPhase / 3 || phase.resources.some((each) => each.failed)),
);

export function treeRows() {
  /** @type {TreeRow[]} */
  const rows = [];
  const add = (/** @type {Branch[]} */ branches, /** @type {number} */ level) => {
    for (const [position, branch] of branches.entries()) {
      rows.push({ branch, level, position, siblings: branches.length });
      if (unfolded.has(branch)) add(childrenOf(branch), level + 1);
    }
  };
  add(
    phases.toSorted((a, b) => a.from - b.from),
    1,
  );
  return rows;
}

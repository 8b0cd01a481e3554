// Which items a search or a finding picks out.
import { allExchanges, exchangesWith, findings, launches, resources } from "./run.js";

/** @import { Finding, Item } from "./run.js" */

/** @param {Item} item @returns {(string | null | undefined)[]} */
function wordsOf(item) {
  switch (item.kind) {
    case "call": {
      const own = [item.resource.name, item.type, item.name, item.id, item.outcome];
      if (!item.remarks) return own;
      const { failure, diagnostics, injected } = item.remarks;
      const said = diagnostics.map((each) => `${each.summary} ${each.detail}`);
      return [...own, failure, ...said, ...injected, item.outcome === "lost" && item.type ? item.launch.failure : null];
    }
    case "request":
      return [item.name, `${item.server}${item.path ?? ""}`, item.id, item.result, item.wasReset ? "reset" : null];
    case "launch":
      return [item.failure, ...(item.crash ?? []).map(([line]) => line)];
    case "finding":
      return [item.name, item.summary, ...item.evidence, item.advice];
    default:
      return [item.name];
  }
}

/** Made at the first search. @type {?[Item, string][]} */
let searchIndex = null;

/** Those that have every word of the query. A resource that has calls is found by them. @param {string} query */
export function matchesOf(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return null;
  if (!searchIndex) {
    const withNoCalls = resources.filter((resource) => resource.calls.length === 0);
    const items = [...allExchanges(), ...withNoCalls, ...launches, ...findings];
    searchIndex = items.map((item) => [item, wordsOf(item).join("\n").toLowerCase()]);
  }
  return searchIndex.filter(([, text]) => words.every((word) => text.includes(word))).map(([item]) => item);
}

/** What it is about, and then what that was compared with. @param {Finding} finding @returns {Item[]} */
export function evidenceOf(finding) {
  const exchanges = new Set(exchangesWith([...finding.subjects, ...(finding.limit?.compared ?? [])]));
  const ofLaunches = finding.launches.map((position) => launches[position]);
  const crashed = ofLaunches.filter((launch) => launch.failure);
  return exchanges.size > 0 ? [...exchanges, ...crashed] : ofLaunches;
}

/** The items, with what they belong to and what is part of them. @param {Item[]} items */
export function withRelatives(items) {
  const related = new Set(items);
  for (const item of items) {
    if (item.kind === "launch" && !item.failure) for (const call of item.calls) related.add(call);
    if (item.kind === "call") for (const request of item.requests) related.add(request);
    if (item.kind === "request" && item.call) related.add(item.call);
  }
  for (const item of related) if (item.kind === "call") related.add(item.resource);
  return related;
}

// The findings and the notes.
import { button, byId, copyButton, element, prose } from "./elements.js";
import { evidenceOf } from "./matching.js";
import { findings, launches, overview } from "./run.js";
import { state, toggleFinding, watch } from "./state.js";

/** @import { Finding } from "./run.js" */

const LEVELS = { error: ["✕", "--error"], warning: ["▲", "--warning"], note: ["●", "--quiet"] };

/** @param {Finding} finding */
export function findingText(finding) {
  const advice = finding.advice ? [element("p", "", element("b", "", "Try: "), ...prose(finding.advice))] : [];
  return [...finding.evidence.map((line) => element("p", "quiet", ...prose(line))), ...advice];
}

/** @param {Finding} finding */
function findingCard(finding) {
  const [mark, colour] = LEVELS[finding.level];
  const whole = [finding.summary, ...finding.evidence, finding.advice && `Try: ${finding.advice}`].join("\n").trim();
  const toggle = button("evidence", () => toggleFinding(finding));
  toggle.hidden = evidenceOf(finding).length === 0;
  const card = element(
    "article",
    "finding card",
    element(
      "div",
      "toolbar",
      element("span", "label", `${mark} ${finding.level} · ${finding.name}`),
      element("span", "buttons", copyButton(whole, `the finding ${finding.name}`), toggle),
    ),
    element("h3", "", ...prose(finding.summary)),
    ...findingText(finding),
  );
  card.style.setProperty("--level", `var(${colour})`);
  card.addEventListener("click", ({ target }) => {
    const isOnButton = target instanceof Element && target.closest("button");
    if (!isOnButton && getSelection()?.isCollapsed) toggleFinding(finding);
  });
  byId("findings").append(card);
  watch(["finding", "selected"], ({ scrolls }) => {
    toggle.textContent = state.finding === finding ? "Clear highlight" : "Show evidence";
    card.classList.toggle("picked", state.finding === finding || state.selected === finding);
    if (scrolls && state.selected === finding) card.scrollIntoView({ block: "nearest" });
  });
}

function showFindings() {
  findings.forEach(findingCard);
  const isClear = findings.length === 0 && launches.length > 0;
  const none = overview.running ? "None so far." : "None: no call failed, hung or was cut off.";
  const notes = [...(isClear ? [none] : []), ...overview.notes];
  if (notes.length === 0) return;
  byId("findings").append(element("div", "card", ...notes.map((note) => element("p", "", ...prose(note)))));
}

showFindings();

// The verdict, the findings, the wall time and any crashes.
import { button, byId, count, duration, element, tableRow } from "./format.js";
import { calls, launches, overview } from "./run.js";
import { state, toggleFinding, update, watch } from "./state.js";

const LEVELS = { error: ["✕", "--error"], warning: ["▲", "--warning"], note: ["●", "--start"] };

function showVerdict() {
  const problems = overview.findings.filter((finding) => finding.level !== "note");
  const hasErrors = overview.failed || problems.some((finding) => finding.level === "error");
  let [mark, tone, words] = ["✓", "good", "was healthy"];
  if (problems.length > 0) [mark, tone, words] = ["▲", "warning", `had ${count(problems.length, "problem")}`];
  if (launches.length === 0) [mark, tone, words] = ["○", "quiet", "started no provider"];
  if (hasErrors) [mark, tone, words] = ["✕", "error", overview.failed ? "failed" : "had errors"];
  if (overview.running) [mark, tone, words] = ["▶", "warning", "is still running"];
  document.title = `${overview.command} ${words} · tfshim`;
  byId("verdict").replaceChildren(element("span", tone, `${mark} `), `${overview.command} ${words}`);
  byId("run-id").textContent = overview.id;
  byId("headline").textContent = `${overview.headline}; ${overview.ending}.`;
  byId("versions").textContent = [overview.started, ...overview.versions].join(" · ");
}

function showFindings() {
  for (const finding of overview.findings) {
    const [mark, colour] = LEVELS[finding.level];
    const card = button(
      "finding",
      () => toggleFinding(finding, launches[finding.launches[0]]),
      element("span", "label", `${mark} ${finding.level} · ${finding.kind}`),
      element("span", "summary", finding.summary),
      ...finding.evidence.map((line) => element("span", "quiet", line)),
    );
    if (finding.advice) card.append(element("span", "", element("b", "", "Try: "), finding.advice));
    card.style.setProperty("--level", `var(${colour})`);
    watch(() => card.setAttribute("aria-pressed", String(state.finding === finding)));
    byId("findings").append(card);
  }
  const isClear = overview.findings.length === 0 && launches.length > 0;
  const notes = [...(isClear ? ["None: no call failed, hung or was cut off."] : []), ...overview.notes];
  if (notes.length > 0) byId("findings").append(element("div", "card", ...notes.map((note) => element("p", "", note))));
}

function showWallTime() {
  overview.wallTime.forEach(([name, time], index) => {
    const isLast = index === overview.wallTime.length - 1;
    const shade = isLast ? "idle" : ["start", "schema", "call", "api"][index];
    const share = time / Math.max(overview.duration, 1);
    byId("wall-bar").appendChild(element("span", shade)).style.flex = String(share);
    const label = element("span", "", element("i", shade), name);
    byId("wall-parts").append(tableRow([label, duration(time), `${Math.round(share * 100)}%`]));
  });
}

function showCriticalPath() {
  const [heading, ...rows] = overview.criticalPath;
  byId("path-section").classList.toggle("absent", !heading);
  if (!heading) return;
  const headingRow = element("tr", "", ...heading.map((name) => element("th", "", name)));
  byId("path").append(headingRow, ...rows.map((row) => tableRow(row)));
}

function showCrashes() {
  for (const launch of launches.filter((each) => each.crash)) {
    const lines = (launch.crash ?? []).map(([line, own]) => (own ? element("strong", "", `${line}\n`) : `${line}\n`));
    const stack = element("pre", "card", ...lines);
    stack.tabIndex = 0;
    const title = element(
      "h2",
      "",
      `Crash of ${launch.title} in ${launch.id} `,
      element("span", "quiet", "· its own frames are in bold"),
    );
    byId("crashes").append(element("section", "", title, stack));
  }
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement.style;
  const isDark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = isDark ? "light" : "dark";
  update({});
});
for (const part of document.querySelectorAll(".needs-launches")) part.classList.toggle("absent", launches.length === 0);
for (const part of document.querySelectorAll(".needs-calls")) part.classList.toggle("absent", calls.length === 0);
showVerdict();
showFindings();
showWallTime();
showCriticalPath();
showCrashes();

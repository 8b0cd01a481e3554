// The verdict, the tables of time and of API operations, and any crashes.
import { byId, codeBlock, copyButton, element, tableRow } from "./elements.js";
import { count, duration } from "./format.js";
import { calls, findings, launches, overview } from "./run.js";
import { redraw } from "./state.js";

/** @import { Launch } from "./run.js" */

function showVerdict() {
  const problems = findings.filter((finding) => finding.level !== "note");
  const hasErrors = overview.failed || problems.some((finding) => finding.level === "error");
  let [mark, tone, words] = ["✓", "good", "was healthy"];
  if (problems.length > 0) [mark, tone, words] = ["▲", "warning", `had ${count(problems.length, "problem")}`];
  if (launches.length === 0) [mark, tone, words] = ["○", "quiet", "started no provider"];
  if (hasErrors) [mark, tone, words] = ["✕", "error", overview.failed ? "failed" : "had errors"];
  if (overview.running) [mark, tone, words] = ["▶", "warning", "is still running"];
  document.title = `${overview.command} ${words} · tfshim`;
  byId("verdict").replaceChildren(element("span", tone, `${mark} `), `${overview.command} ${words}`);
  byId("verdict").after(copyButton(overview.command, "the command"));
  byId("run-id").textContent = overview.id;
  byId("headline").textContent = `${overview.headline}; ${overview.ending}.`;
  byId("versions").textContent = [overview.started, ...overview.versions].join(" · ");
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

/** @param {string} id @param {string[][]} rows The first is the heading. */
function showRows(id, [heading, ...rows]) {
  byId(`${id}-section`).classList.toggle("absent", !heading);
  if (!heading) return;
  const headingRow = element("tr", "", ...heading.map((name) => element("th", "", name)));
  byId(id).append(headingRow, ...rows.map((row) => tableRow(row)));
}

/** @param {Launch} launch */
export function crashBlock(launch) {
  const lines = launch.crash ?? [];
  const shown = lines.map(([line, isOwn]) => (isOwn ? element("strong", "", `${line}\n`) : `${line}\n`));
  return codeBlock(lines.map(([line]) => line).join("\n"), "the crash", shown);
}

function showCrashes() {
  for (const launch of launches.filter((each) => each.crash)) {
    const remark = element("span", "quiet", "· its own frames are in bold");
    const title = element("h2", "", `Crash of ${launch.title} in ${launch.id} `, remark);
    byId("crashes").append(element("section", "", title, crashBlock(launch)));
  }
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement.style;
  const isDark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = isDark ? "light" : "dark";
  redraw();
});
for (const part of document.querySelectorAll(".needs-launches")) part.classList.toggle("absent", launches.length === 0);
for (const part of document.querySelectorAll(".needs-calls")) part.classList.toggle("absent", calls.length === 0);
showVerdict();
showWallTime();
showRows("path", overview.criticalPath);
showRows("operations", overview.operations);
showCrashes();

// The bar at the top: the search, the highlight and the zoom.
import { byId, onKeys } from "./elements.js";
import { count, duration } from "./format.js";
import { search, state, step, update, WHOLE_RUN, watch, zoomBy } from "./state.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {1 | -1} direction */
function stepThroughPicked(direction) {
  step(state.picked ?? [], direction, { scrolls: true });
}

function clearPicked() {
  update({ query: "", finding: null });
}

function pickedInWords() {
  const { picked, selected, finding } = state;
  if (!picked) return "";
  if (picked.length === 0) return finding ? "" : "No match";
  const position = selected ? picked.indexOf(selected) : -1;
  const all = finding ? `${count(picked.length, "item")} of ${finding.name}` : count(picked.length, "match");
  return position < 0 ? all : `${position + 1} of ${all}`;
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    if (state.picked) clearPicked();
    else update({ selected: null });
  } else if (event.key === "/" && event.target !== searchBox) {
    searchBox.select();
    searchBox.focus();
    event.preventDefault();
  }
});
searchBox.addEventListener("input", () => search(searchBox.value));
onKeys(searchBox, { Enter: (event) => stepThroughPicked(event.shiftKey ? -1 : 1) });
byId("previous").addEventListener("click", () => stepThroughPicked(-1));
byId("next").addEventListener("click", () => stepThroughPicked(1));
byId("clear").addEventListener("click", () => {
  clearPicked();
  byId("bar").focus();
});
byId("zoom-in").addEventListener("click", () => zoomBy(2));
byId("zoom-out").addEventListener("click", () => zoomBy(0.5));
byId("zoom-fit").addEventListener("click", () => update({ zoom: WHOLE_RUN }));

watch(["query", "finding", "selected"], () => {
  searchBox.value = state.query;
  byId("matches").textContent = pickedInWords();
  byId("steps").classList.toggle("absent", !state.picked);
});
watch(["zoom"], () => {
  byId("range").textContent = `${duration(state.zoom.length)} from ${duration(state.zoom.from)}`;
});

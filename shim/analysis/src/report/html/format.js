// Figures as the text report words them, and the few DOM and canvas helpers that every part uses.

/** @param {number} micros */
export function duration(micros) {
  const seconds = Math.floor(micros / 1e6);
  const two = (/** @type {number} */ number) => String(number).padStart(2, "0");
  if (micros < 9950) return `${(micros / 1e3).toFixed(1)} ms`;
  if (micros < 999500) return `${Math.round(micros / 1e3)} ms`;
  if (seconds < 120) return `${(micros / 1e6).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${two(seconds % 60)}s`;
  return `${Math.floor(seconds / 3600)}h${two(Math.floor(seconds / 60) % 60)}m`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB`;
}

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Strings become text nodes, so nothing from a provider is ever read as markup.
 * @param {string} tag @param {string} className @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {() => void} act @param {...(Node | string)} children */
export function button(className, act, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", act);
  return made;
}

/** @param {(Node | string)[]} cells */
export function tableRow(cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/** The style sheet's colours in the current theme, for a canvas. @returns {Record<string, string>} */
export function palette() {
  const probe = document.body.appendChild(element("span", "absent"));
  const names = "card stripe line text quiet call schema start api memory cpu error warning".split(" ");
  const colours = names.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

/** Clears a canvas, and scales it so that one unit is one CSS pixel. @param {HTMLElement} target */
export function freshPen(target) {
  const canvas = /** @type {HTMLCanvasElement} */ (target);
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

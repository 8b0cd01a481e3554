// The few DOM and canvas helpers that every part uses.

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

/**
 * @param {string | (() => string)} text
 * @param {string} what Such as "the stack", for those who cannot see what the button stands beside.
 */
export function copyButton(text, what, label = "Copy") {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(typeof text === "string" ? text : text());
      made.textContent = "Copied";
    } catch {
      made.textContent = "Not allowed";
    }
    byId("spoken").textContent = made.textContent;
    setTimeout(() => made.replaceChildren(label), 2000);
  };
  const made = button("copy", copy, label);
  made.setAttribute("aria-label", `Copy ${what}`);
  return made;
}

/** Shows what stands between backticks as code. Code of several words is a command. @param {string} text */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).flatMap((part, position) => {
    if (position % 2 === 0) return /** @type {(Node | string)[]} */ ([part]);
    return part.includes(" ") ? command(part) : [element("code", "", part)];
  });
}

/** @param {string} line */
export function command(line) {
  return [element("code", "", line), copyButton(line, line)];
}

/** @param {string} text @param {string} what @param {(Node | string)[]} [shown] */
export function codeBlock(text, what, shown = [text]) {
  const block = element("pre", "", ...shown);
  block.tabIndex = 0;
  return element("div", "block", copyButton(text, what), block);
}

/** For work on what lies below the first screen. @param {() => void} work */
export function afterFirstPaint(work) {
  requestAnimationFrame(() => setTimeout(work));
}

/** @param {(Node | string)[]} cells */
export function tableRow(cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/** The style sheet's colours in the current theme, for a canvas. @returns {Record<string, string>} */
export function palette() {
  const probe = document.body.appendChild(element("span", "absent"));
  const names = "card stripe line text quiet call schema start api memory cpu marked error warning".split(" ");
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

/** Acts on the keys that `actions` has, and leaves the rest to the browser.
 * @param {HTMLElement} target @param {Record<string, (event: KeyboardEvent) => void>} actions */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    actions[event.key](event);
    event.preventDefault();
  });
}

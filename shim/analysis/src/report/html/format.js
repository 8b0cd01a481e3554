// Figures as the text report words them.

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
  const ending = noun.endsWith("ch") ? "es" : "s";
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : ending}`;
}

// Numbers, times and values as text.

export const ABSENT = "–";

// Four significant digits, and more near 1, where a momentum differs by its distance from 1.
export function number(value) {
  const size = Math.abs(value);
  if (Number.isInteger(value) || size >= 1e4) return size < 1e15 ? String(Math.round(value)) : value.toExponential(3);
  if (size < 1e-3) return Number(value.toPrecision(4)).toExponential();
  const leading = Math.floor(-Math.log10(Math.abs(1 - size)));
  return String(Number(value.toPrecision(Math.min(Math.max(4, 3 + leading), 12))));
}

export const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const moment = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const commitOf = ({ commit, dirty }) => commit && `${commit.slice(0, 12)}${dirty ? ", with changes" : ""}`;

// Any JSON value. A conditional parameter that is not active has none.
export function setting(value) {
  if (value === undefined) return "unset";
  if (Array.isArray(value)) return `[${value.map(setting).join(", ")}]`;
  if (value instanceof Object) return `{${Object.entries(value).map(([name, each]) => `${name}: ${setting(each)}`).join(", ")}}`;
  return typeof value === "number" ? number(value) : String(value);
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 && !Number.isInteger(seconds) ? 1 : 0)} s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// How a trial, or a study's record of one, was trained.
export function effort({ epochs, fraction, corrected_for }) {
  const length = epochs ? count(epochs, "epoch") : "one call";
  const rows = fraction && fraction < 1 ? ` on ${percent(fraction)}` : "";
  return `${length}${rows}${corrected_for ? `, allowing for ${percent(corrected_for)} wrong labels` : ""}`;
}

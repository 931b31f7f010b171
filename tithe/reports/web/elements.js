// Elements and wording. Strings become text nodes, so users' text is never read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const table = (headers, rows) =>
  el("div", { class: "scroll" }, el("table", {},
    el("thead", {}, el("tr", {}, headers.map((each) => el("th", {}, each)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map((each) => el("td", {}, each)))))));

const card = (title, note, body, wide = false) =>
  body && el("section", { class: wide ? "card wide" : "card" }, el("h2", {}, title), note && el("p", { class: "note" }, note), body);

const badge = (state) => el("span", { class: `badge ${state}` }, state);
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const distinct = (values) => [...new Set(values)];

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.get(key(item))?.push(item) ?? groups.set(key(item), [item]);
  return groups;
}

function number(value) {
  if (typeof value !== "number") return value === undefined ? "–" : String(value);
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return String(Math.round(value));
  return Math.abs(value) < 1e-3 ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

function duration(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 && !Number.isInteger(seconds) ? 1 : 0)} s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function objectiveOf({ plan }) {
  const share = /^(accuracy|balanced-accuracy|f1|macro-f1|roc-auc|average-precision|iou)$/.test(plan.objective) && !plan.direction;
  const sign = share || (plan.direction ?? (plan.objective === "r2" && "max")) === "max" ? 1 : -1;
  return {
    name: plan.objective.split(":").pop().replace("-", " ").replace("auto", "score"),
    gain: (trial) => sign * trial.validation_score,
    higherIsBetter: sign > 0,
    show: (value) => (value == null ? "–" : share ? `${(100 * value).toFixed(2)}%` : String(Number(value.toPrecision(4)))),
    tick: (value) => (share ? `${number(100 * value)}%` : number(value)),
  };
}

// A configuration as a table shows it: nested keys joined by dots, and lists as text.
function dotted(config, prefix = "") {
  return Object.fromEntries(Object.entries(config).flatMap(([key, value]) => {
    if (Array.isArray(value)) return [[prefix + key, `[${value.map((each) => (each instanceof Object ? JSON.stringify(each) : number(each))).join(", ")}]`]];
    return value instanceof Object ? Object.entries(dotted(value, `${prefix}${key}.`)) : [[prefix + key, value]];
  }));
}

function variedNames(trials) {
  const names = distinct(trials.flatMap((trial) => Object.keys(trial.config)));
  return names.filter((name) => name !== "architecture" && distinct(trials.map((trial) => trial.config[name])).length > 1);
}

const settings = (config, names) => names.filter((name) => name in config).map((name) => `${name}=${number(config[name])}`).join("  ");

// The charts, as SVG.

const WIDTH = 560, HEIGHT = 250, LEFT = 58, RIGHT = 24, TOP = 14, BOTTOM = 42;

function scale(values, from, to, log = false) {
  const warp = log ? Math.log : (value) => value;
  let low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  if (low === high) [low, high] = log ? [low / 2, high * 2] : [low - (Math.abs(low) || 1) / 100, high + (Math.abs(low) || 1) / 100];
  const place = (value) => from + ((warp(value) - warp(low)) / (warp(high) - warp(low))) * (to - from);
  const rough = (high - low) / 7, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough), first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return Object.assign(place, { low, high, ticks });
}

const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);
const figure = (name, width, height, ...marks) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, marks);
const line = (points, attributes, ...children) =>
  svg("polyline", { points: points.map((point) => point.map((each) => each.toFixed(1))).join(" "), ...attributes }, children);
const legend = (names) =>
  el("div", { class: "legend" }, Object.entries(names).map(([kind, text]) => el("span", {}, el("i", { class: kind }), text)));

function axes(x, y, xTick, yTick, xTitle) {
  return [
    y.ticks.map((tick) => [line([[LEFT, y(tick)], [WIDTH - RIGHT, y(tick)]], { class: "grid" }), label(LEFT - 8, y(tick) + 4, yTick(tick), "end")]),
    x.ticks.map((tick) => label(x(tick), HEIGHT - BOTTOM + 18, xTick(tick))),
    label((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4, xTitle),
  ];
}

// Seconds of running time at which each trial began. The pauses between launches are left out.
function startTimes(trials) {
  const starts = new Map();
  let elapsed = 0;
  const launches = groupBy(trials.filter((trial) => trial.started_at), (trial) => trial.attempt);
  for (const [, own] of [...launches].sort((a, b) => a[0] - b[0])) {
    const at = (trial) => Date.parse(trial.started_at) / 1000;
    const offset = elapsed - own.map(at).reduce((a, b) => Math.min(a, b));
    for (const trial of own) {
      starts.set(trial, at(trial) + offset);
      elapsed = Math.max(elapsed, starts.get(trial) + trial.seconds);
    }
  }
  return starts;
}

// The worst fifth is drawn at the edge, or one bad trial would flatten all the others.
function scoreScale(scored, objective, from = HEIGHT - BOTTOM, to = TOP) {
  const ranked = scored.toSorted((a, b) => objective.gain(b) - objective.gain(a));
  const kept = ranked.slice(0, ranked.length < 10 ? undefined : Math.ceil(0.8 * ranked.length));
  const place = scale(kept.map((trial) => trial.validation_score), from, to);
  return Object.assign((value) => place(Math.min(Math.max(value, place.low), place.high)), place);
}

const tooltip = (trial, objective) =>
  svg("title", {}, `Trial ${trial.number}: ${trial.error ? "failed" : objective.show(trial.validation_score)} after ${trial.epochs} epochs`);

function historyChart(scored, starts, objective) {
  if (!scored.length) return null;
  const end = (trial) => starts.get(trial) + trial.seconds, ordered = scored.toSorted((a, b) => end(a) - end(b));
  const x = scale([0, ...ordered.map(end)], LEFT, WIDTH - RIGHT), y = scoreScale(scored, objective), steps = [];
  let best = ordered[0];
  for (const trial of ordered) {
    steps.push([x(end(trial)), y(best.validation_score)]);
    if (objective.gain(trial) > objective.gain(best)) steps.push([x(end(trial)), y((best = trial).validation_score)]);
  }
  const dots = ordered.map((trial) =>
    svg("circle", { cx: x(end(trial)), cy: y(trial.validation_score), r: scored.length > 300 ? 1.8 : 3.5, class: trial.phase }, tooltip(trial, objective)));
  return [figure("Best score against time", WIDTH, HEIGHT, axes(x, y, duration, objective.tick, "Time since the first trial"), dots, line(steps, { class: "best" })), phaseLegend(scored)];
}

function phaseLegend(trials) {
  const names = { search: "Search", playoff: "Playoff", final: "Final training", failed: "Failed" };
  const shown = new Set(trials.map((trial) => (trial.error ? "failed" : trial.phase)));
  return legend(Object.fromEntries(Object.entries(names).filter(([kind]) => shown.has(kind))));
}

function rungChart(searched, objective, bestTrial) {
  const length = (trial) => Number((trial.epochs * (trial.fraction ?? 1)).toPrecision(3));
  const rungs = distinct(searched.map(length)), unit = searched.some((trial) => trial.fraction) ? "Full-data epochs" : "Epochs";
  if (rungs.length < 2) return null;
  const x = Object.assign(scale(rungs, LEFT + 20, WIDTH - RIGHT - 20, true), { ticks: rungs }), y = scoreScale(searched, objective);
  const curves = [...groupBy(searched, (trial) => trial.config_id).values()].map((own) => {
    const points = own.map((trial) => [x(length(trial)), y(trial.validation_score)]);
    const best = own.some((trial) => trial.number === bestTrial);
    const dots = own.map((trial, index) => svg("circle", { cx: points[index][0], cy: points[index][1], r: 3, class: "search" }, tooltip(trial, objective)));
    return { best, marks: [line(points, { class: best ? "best" : "faint" }), dots] };
  });
  return figure("Learning curves", WIDTH, HEIGHT, axes(x, y, number, objective.tick, unit), curves.toSorted((a, b) => a.best - b.best).map((each) => each.marks));
}

const MOST_LINES = 300, MOST_AXES = 12;

function parallelChart(searched, objective, space, importance) {
  const furthest = [...new Map(searched.map((trial) => [trial.config_id, trial])).values()];
  const names = variedNames(furthest).toSorted((a, b) => (importance[b] ?? 0) - (importance[a] ?? 0)).slice(0, MOST_AXES);
  if (!names.length) return null;
  const width = 2 * WIDTH, top = 34, bottom = HEIGHT - 14, across = (index) => 90 + (index * (width - 180)) / names.length;
  const columns = names.map((name) => {
    const values = distinct(furthest.map((trial) => trial.config[name]));
    if (values.every((each) => typeof each === "number") && values.length > 5) {
      const y = scale(values, bottom, top, space[name]?.log && values.every((each) => each > 0));
      return { name, y: (trial) => y(trial.config[name]), marks: [y.low, y.high].map((each) => [y(each), number(each)]) };
    }
    values.sort((a, b) => (typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(String(b))));
    const y = scale(values.map((_, index) => index), bottom, top), every = Math.ceil(values.length / 8);
    const marks = values.map((each, index) => [y(index), number(each)]).filter((_, index) => index % every === 0);
    return { name, y: (trial) => y(values.indexOf(trial.config[name])), marks };
  });
  const score = scoreScale(furthest, objective, bottom, top);
  columns.push({ name: objective.name, y: (trial) => score(trial.validation_score), marks: score.ticks.map((each) => [score(each), objective.tick(each)]) });
  const ranked = furthest.toSorted((a, b) => objective.gain(b) - objective.gain(a)), leaders = Math.min(Math.ceil(ranked.length / 5), 20);
  const lines = ranked
    .filter((_, rank) => rank < leaders || rank % Math.ceil(ranked.length / MOST_LINES) === 0)
    .map((trial, rank) => line(columns.map((column, index) => [across(index), column.y(trial)]), { class: rank < leaders ? "best" : "faint" }, tooltip(trial, objective)));
  return figure("Parallel coordinates", width, HEIGHT, lines.reverse(), columns.map((column, index) => [
    line([[across(index), top], [across(index), bottom]], { class: "axis" }),
    label(across(index), 14, shorten(column.name, 18)),
    column.marks.map(([y, text]) => (index === names.length ? label(across(index) + 8, y + 4, text, "start") : label(across(index) - 8, y + 4, shorten(text, 12), "end"))),
  ]));
}

function timelineChart(trials, starts, objective) {
  const timed = trials.filter((trial) => trial.worker && starts.has(trial));
  if (!timed.length) return null;
  const lanes = [...groupBy(timed, ({ worker }) => `${shorten(worker.node ?? "", 16)} ${worker.pid}`)];
  const width = 2 * WIDTH, x = scale([0, ...timed.map((trial) => starts.get(trial) + trial.seconds)], 170, width - RIGHT);
  const bars = lanes.map(([name, own], lane) => [
    label(160, 24 * lane + 15, name, "end"),
    own.map((trial) => svg("rect", {
      x: x(starts.get(trial)), y: 24 * lane + 2, height: 18, class: trial.error ? "failed" : trial.phase,
      width: Math.max(x(trial.seconds) - x(0) - 1, 0.5),
    }, tooltip(trial, objective))),
  ]);
  const height = 24 * lanes.length + 22;
  return [figure("Timeline", width, height, bars, x.ticks.map((tick) => label(x(tick), height - 4, duration(tick)))), phaseLegend(timed)];
}

function bars(rows) {
  const most = Math.max(...rows.map((row) => row[1]));
  return rows.length > 0 && el("div", { class: "bars" }, rows.map(([name, value, text]) => [
    el("span", { title: name }, name), el("div", {}, el("i", { style: `width:${(100 * value) / (most || 1)}%` })), el("span", {}, text),
  ]));
}

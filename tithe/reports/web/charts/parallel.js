// Parallel coordinates: an axis for each parameter, and a line for each configuration.

import { Plot, ascending, extent, html, scaleLinear, scaleLog, scalePoint } from "vendor/libraries.js";
import { Chart, bestFirst, describe, thinned, tips, withoutWorst } from "charts/chart.js";
import { Card } from "elements.js";
import { number, setting, shorten } from "format.js";
import { distinct, furthest, identity } from "trials.js";

const MOST_LINES = 200, MOST_AXES = 12, MOST_LEADERS = 20, FEW_VALUES = 5;
const TICK_PIXELS = 90, AXIS_PIXELS = 52;

// A log scale's ticks crowd together towards each power of ten.
const spacedOut = (ticks, scale, gap) => ticks.reduce((kept, tick) => (scale(tick) - scale(kept.at(-1)) < gap ? kept : [...kept, tick]), []);

// An axis places each trial from 0 to 1. Where some lack the parameter, they stand apart at 0.
function parameterAxis(name, trials, { log }, room) {
  const all = trials.map((trial) => trial.settings.get(name));
  const values = [...new Map(all.filter((each) => each !== undefined).map((each) => [identity(each), each])).values()];
  const anyUnset = all.includes(undefined), range = [anyUnset ? 1 / room : 0, 1];
  const numeric = values.every((each) => typeof each === "number");
  let scale, ticks;
  if (numeric && values.length > FEW_VALUES) {
    scale = (log && values.every((each) => each > 0) ? scaleLog : scaleLinear)(extent(values), range);
    ticks = spacedOut([...scale.ticks(room), scale.domain()[1]], scale, 0.7 / room);
    if (ticks.length < 2) ticks = scale.domain();
  } else {
    values.sort((a, b) => (numeric ? ascending(a, b) : setting(a).localeCompare(setting(b))));
    scale = scalePoint(values.map(identity), range);
    ticks = values.filter((_, index) => index % Math.ceil(values.length / room) === 0);
  }
  const place = (value) => (value === undefined ? 0 : scale(identity(value)));
  const labels = [...(anyUnset ? [undefined] : []), ...ticks].map((each) => [place(each), shorten(setting(each), 12)]);
  return { name, labels, from: range[0], place: (trial) => place(trial.settings.get(name)) };
}

function scoreAxis(ranked, score, room) {
  const scale = scaleLinear(extent(withoutWorst(ranked), (trial) => trial.validation_score), [0, 1]).clamp(true);
  const labels = scale.ticks(room).map((each) => [scale(each), (score.tick ?? number)(each)]);
  return { name: score.name, labels, from: 0, place: (trial) => scale(trial.validation_score) };
}

function options({ plan, score }, trials, names, width) {
  const ranked = bestFirst(trials, score.gain), room = Math.max(Math.min(Math.floor(width / TICK_PIXELS), 7), 3);
  const axes = [...names.map((name) => parameterAxis(name, trials, plan.search.space?.[name] ?? {}, room)), scoreAxis(ranked, score, room)];
  const leaders = Math.min(Math.ceil(ranked.length / 5), MOST_LEADERS);
  const points = thinned(ranked, MOST_LINES)
    .map((trial, rank) => axes.map((axis, y) => ({ x: axis.place(trial), y, trial, rank })))
    .toReversed().flat();
  const lines = (keep, style) => Plot.line(points.filter(keep), { x: "x", y: "y", z: "rank", ...style });
  const halo = { stroke: "var(--card)", strokeWidth: 4, fill: "currentColor" };
  return {
    height: Math.max(AXIS_PIXELS * axes.length, 280), marginLeft: 36, marginRight: 36, marginTop: 22, marginBottom: 22,
    x: { axis: null, domain: [0, 1] },
    y: { axis: null, domain: [axes.length - 1, 0], type: "linear" },
    marks: [
      lines(({ rank }) => rank >= leaders, { stroke: "var(--search)", strokeOpacity: 0.25, strokeWidth: 1 }),
      lines(({ rank }) => rank < leaders, { stroke: "var(--strong)" }),
      Plot.ruleY(axes, { y: (_, y) => y, x1: "from", x2: 1 }),
      Plot.text(axes, { y: (_, y) => y, frameAnchor: "left", dx: -34, dy: -12, text: ({ name }) => shorten(name, 40), fontWeight: 600, ...halo }),
      Plot.text(axes.flatMap(({ labels }, y) => labels.map(([x, text]) => ({ x, y, text }))), { x: "x", y: "y", text: "text", dy: 10, ...halo }),
      tips(points, ({ trial, y }) => `${describe(trial, score)}${y < names.length ? `\n${names[y]} ${setting(trial.settings.get(names[y]))}` : ""}`),
    ],
  };
}

export function Parallel({ results, importance, onOpen }) {
  const trials = furthest(results.searched), weight = (name) => Number(importance?.[name]) || 0;
  const isCell = (name) => name === "architecture" && trials.some((trial) => trial.architecture);
  const varies = (name) => distinct(trials.map((trial) => identity(trial.settings.get(name)))).length > 1;
  const names = bestFirst(results.varied.filter((name) => !isCell(name) && varies(name)), weight).slice(0, MOST_AXES);
  return names.length > 0 && html`
    <${Card} title="Parallel coordinates" note="Each line is a configuration in its longest search trial. The best are bold.">
      <${Chart} label="Parallel coordinates" draw=${(width) => options(results, trials, names, width)} inputs=${[results, names.join()]} onOpen=${onOpen} />
    <//>`;
}

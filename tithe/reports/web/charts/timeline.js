// What each worker ran, and when.

import { Plot, html } from "vendor/libraries.js";
import { Chart, describe, kindOf, kindScale, timeScale, tips } from "charts/chart.js";
import { Card } from "elements.js";
import { shorten } from "format.js";

const MOST_BARS = 1000, MOST_NAMED = 24, LANE_PIXELS = 22;

// Neighbours of one kind become one bar where less than `gap` seconds lie between them.
function barsOf(lane, trials, gap) {
  const bars = [];
  for (const trial of trials.toSorted((a, b) => a.start - b.start)) {
    const last = bars.at(-1);
    if (last && kindOf(last.trial) === kindOf(trial) && trial.start - last.end < gap) last.end = Math.max(last.end, trial.end);
    else bars.push({ trial, y: lane, start: trial.start, end: trial.end });
  }
  return bars;
}

function options(timed, score, width) {
  const lanes = Map.groupBy(timed, ({ worker }) => `${worker.node ?? ""} ${worker.pid}`);
  const merging = timed.length > MOST_BARS, span = timed.reduce((latest, trial) => Math.max(latest, trial.end), 0);
  const bars = [...lanes].flatMap(([lane, own]) => barsOf(lane, own, merging ? span / width : -Infinity));
  const named = lanes.size <= MOST_NAMED && width > 500;
  const name = (lane) => lane.replace(/.*(?= )/, (node) => shorten(node, 15));
  return {
    height: LANE_PIXELS * Math.min(lanes.size, MOST_NAMED) + 46, marginTop: 6, marginLeft: named ? 170 : 10,
    x: timeScale(timed),
    y: { domain: [...lanes.keys()], axis: named ? "left" : null, tickFormat: name, tickSize: 0, label: null, round: false },
    color: kindScale(timed),
    marks: [
      Plot.barX(bars, { x1: "start", x2: "end", y: "y", fill: ({ trial }) => kindOf(trial), fillOpacity: 0.75, stroke: merging ? "none" : "var(--card)", strokeWidth: 0.5 }),
      merging ? null : tips(bars.map((bar) => ({ ...bar, x: (bar.start + bar.end) / 2 })), ({ trial }) => describe(trial, score)),
    ],
  };
}

export function Timeline({ results, onOpen }) {
  const timed = results.trials.filter((trial) => trial.worker && trial.end != null && trial.state !== "refused");
  const notes = [
    "Each row is a process, and each bar a trial.",
    timed.some((trial) => trial.pack > 1) && "Trials that shared a GPU overlap.",
    timed.some((trial) => trial.worker.ranks > 1) && "A trial that ran in several processes is in the row of its first.",
  ];
  return timed.length > 0 && html`
    <${Card} title="Workers" note=${notes.filter(Boolean).join(" ")} wide>
      <${Chart} label="Workers" draw=${(width) => options(timed, results.score, width)} inputs=${[results]} onOpen=${onOpen} />
    <//>`;
}

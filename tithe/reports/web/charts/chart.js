// The frame that Observable Plot draws in, and the scales and marks that charts share.

import { Plot, extent, html, max, useLayoutEffect, useRef, useState } from "vendor/libraries.js";
import { effort } from "format.js";

const KINDS = { search: "Search", playoff: "Playoff", final: "Final training", failed: "Failed" };

// `draw(width)` gives Plot's options, and is called again only when the width or one of `inputs` changes.
// A click on a mark that has a tip opens its datum's trial.
export function Chart({ label, draw, inputs, onOpen }) {
  const frame = useRef(), pointer = useRef(), [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (!width) return;
    const plot = Plot.plot({ width, height: 260, marginLeft: 54, marginBottom: 40, ariaLabel: label, ...draw(width) });
    frame.current.replaceChildren(plot);
    // The tip under a resting pointer belongs to the plot that was replaced.
    if (pointer.current) plot.querySelector("svg[aria-label]")?.dispatchEvent(new PointerEvent("pointermove", pointer.current));
  }, [width, ...inputs]);
  function open() {
    const trial = frame.current.firstChild?.value?.trial;
    if (trial) onOpen?.(trial.number);
  }
  return html`
    <div class="chart" ref=${frame} onClick=${open}
      onPointerDownCapture=${(event) => event.stopPropagation() /* or Plot would pin the tip */}
      onPointerMove=${(event) => (pointer.current = event)} onPointerLeave=${() => (pointer.current = null)} />`;
}

// At most about `most` of these, which are best first: the leading tenth of that, and an even sample of the rest.
export function thinned(ranked, most) {
  const every = Math.ceil(ranked.length / most);
  return ranked.filter((_, rank) => rank < most / 10 || rank % every === 0);
}

export const bestFirst = (items, gain) => items.toSorted((a, b) => gain(b) - gain(a));

// All but the worst fifth, one of which could flatten all the others.
export const withoutWorst = (ranked) => ranked.slice(0, ranked.length < 10 ? undefined : Math.ceil(0.8 * ranked.length));

// The scale of a metric. What lies outside these values is drawn at its edge.
export function metricScale(metric, values, log = metric.log) {
  const [low, high] = extent(values), margin = low === high ? Math.abs(low) / 20 || 1 : 0;
  const type = log && low > 0 ? "log" : "linear", tickFormat = metric.tick ?? (Math.abs(high) >= (type === "log" ? 1e3 : 1e5) ? "~s" : type === "log" ? "~g" : undefined);
  return { type, domain: [low - margin, high + margin], clamp: true, grid: true, inset: 6, ticks: 5, label: null, tickFormat };
}

export const across = (label, scale = {}) => ({ ticks: 5, inset: 6, ...scale, label, labelAnchor: "center", labelArrow: false });

export function timeScale(trials) {
  const span = max(trials, (trial) => trial.end) || 1;
  const [unit, seconds] = span > 3 * 3600 ? ["Hours", 3600] : span > 180 ? ["Minutes", 60] : ["Seconds", 1];
  return across(`${unit} since the first trial`, { domain: [0, span / seconds], transform: (value) => value / seconds });
}

export const kindOf = (trial) => KINDS[trial.state === "failed" ? "failed" : trial.phase];

export function kindScale(trials) {
  const present = new Set(trials.map(kindOf)), shown = Object.entries(KINDS).filter(([, name]) => present.has(name));
  return { domain: shown.map(([, name]) => name), range: shown.map(([kind]) => `var(--${kind})`), legend: shown.length > 1 };
}

export const describe = (trial, score) =>
  `Trial ${trial.number}, ${effort(trial)}\n${trial.validation_score == null ? trial.state : `${score.name} ${score.show(trial.validation_score)}`}`;

// Each of `points` has a `trial`, an `x` and a `y`.
export const tips = (points, title) => Plot.tip(points, Plot.pointer({ x: "x", y: "y", title, maxRadius: 24 }));

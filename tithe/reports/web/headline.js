// The top of a study's page: its state, its scores and its cost.

import { html } from "vendor/libraries.js";
import { Alert, Badge, Traceback } from "elements.js";
import { count, duration, percent } from "format.js";
import { metricOf, scoreOf } from "metrics.js";

export const isActive = (study) => study.state === "queued" || study.state === "running";

// Until its first trial begins, a resumed study's counts are still those of its last launch.
const isStarting = (study) => study.state === "queued" || (study.state === "running" && study.progress.phase === "starting");

function added({ trials, time }) {
  const parts = [trials && count(trials, "more configuration"), time && `${duration(time)} more`].filter(Boolean);
  return parts.length ? `, with ${parts.join(" and ")}` : "";
}

export function progressText(study) {
  const { state, status, progress, data, resumption } = study;
  if (isStarting(study)) {
    const step = status ?? (state === "queued" ? "Waiting to start" : data ? "Starting workers" : "Preparing the code and data");
    return step + (resumption ? added(resumption) : "");
  }
  if (status) return state === "succeeded" ? `Succeeded, ${status}` : status;
  const parts = [`${progress.trials_done} of ${count(progress.trials_planned, "trial")}`];
  if (progress.trials_failed) parts.push(`${progress.trials_failed} failed`);
  if (progress.trials_refused) parts.push(`${progress.trials_refused} more refused`);
  if (progress.expected_end) {
    const seconds = Math.round((Date.parse(progress.expected_end) - Date.now()) / 1000);
    parts.push(seconds > 0 ? `about ${duration(seconds)} left` : "finishing");
  }
  return progress.trials_planned ? parts.join(", ") : "No trials";
}

function description({ plan, owner, id }) {
  const { selector, fraction } = plan.subset, source = typeof plan.data?.source === "string" ? ` on ${plan.data.source}` : "";
  const subset = selector === "full" ? "all the data" : `${selector} ${percent(fraction)} subsets`;
  const bounds = Object.entries(plan.constraints ?? {}).flatMap(([key, { min, max }]) => {
    const { name, show } = metricOf(plan, key);
    return [min != null && `${name} ≥ ${show(min)}`, max != null && `${name} ≤ ${show(max)}`].filter(Boolean);
  });
  const subject = plan.train ?? plan.model ?? (typeof plan.search.space === "string" ? plan.search.space : "cells");
  return [`${plan.search.algorithm} over ${subject}${source}, with ${subset}`, ...bounds, owner, id].join(" · ");
}

const phase = (name, seconds) => `${name} ${duration(seconds)}`.replaceAll(" ", "\u00a0");
const Tile = ({ name, value, note }) => html`<div class="tile"><span>${name}</span><b>${value}</b><span>${note}</span></div>`;

function ModelTile({ study, score }) {
  const { final } = study, tested = final ? final.test_score != null : !study.plan.train;
  const source = final && `${final.phase === "search" ? "from the search's " : ""}trial ${final.trial}`;
  const note = !final ? (isActive(study) ? "after the final training" : "no model was kept") : tested ? `validation ${score.show(final.validation_score)}, ${source}` : source;
  return html`<${Tile} name="${tested ? "Test" : "Model's"} ${score.name}" value=${score.show(final?.test_score ?? final?.validation_score)} note=${note} />`;
}

function Tiles({ study, saving }) {
  const { plan, progress, best, final, baseline, cost } = study, score = scoreOf(plan), starting = isStarting(study);
  return html`
    <div class="tiles">
      <div class="tile">
        <span>${study.state === "running" ? `Progress: ${progress.phase}` : "Progress"}</span>
        <progress aria-label="Progress" max=${progress.trials_planned || 1} value=${starting ? 0 : progress.trials_done} />
        <span id="progress">${progressText(study)}</span>
      </div>
      <${Tile} name="Best search ${score.name}" value=${score.show(best?.validation_score)}
        note=${best ? `validation, trial ${best.trial}` : isActive(study) ? "no result yet" : "no result"} />
      ${plan.final.top !== 0 && html`<${ModelTile} study=${study} score=${score} />`}
      ${baseline != null && html`
        <${Tile} name="Baseline" value=${score.show(final?.test_baseline ?? baseline)}
          note=${final?.test_baseline == null ? "a constant guess, on validation" : `a constant guess; validation ${score.show(baseline)}`} />`}
      <${Tile} name="Running time" value=${duration(Math.round(cost.wall_seconds))} note="${phase("search", cost.search_seconds)}, ${phase("final", cost.final_seconds)}" />
      ${cost.trainings > 0 && html`<${Tile} name="Cost" value="${cost.trainings.toFixed(1)}×" note="the work of one final training" />`}
      ${saving && html`<${Tile} name="Estimated saving" value="${saving.search.toFixed(1)}×" note="in the search; ${saving.study.toFixed(1)}× in all" />`}
    </div>`;
}

// Its children are the controls beside the title.
export const Headline = ({ study, saving, children }) => html`
  <div class="title"><h1>${study.name}</h1><${Badge} state=${study.state} />${children}</div>
  <p class="note">${description(study)}</p>
  ${study.warning && !isActive(study) && html`<${Alert}>Take care: ${study.warning}.<//>`}
  ${study.error && html`<${Alert}><${Traceback} error=${study.error} /><//>`}
  <${Tiles} study=${study} saving=${saving} />
  <div>
    ${study.selector && html`<p class="note">The selector is ${study.selector.name}: ${study.selector.reason}.</p>`}
    ${study.wrong_labels > 0 && html`<p class="note">About ${Math.round(100 * study.wrong_labels)}% of the training labels may be wrong.</p>`}
    ${study.data?.notes.map((note) => html`<p class="note">${note}.</p>`)}
  </div>`;

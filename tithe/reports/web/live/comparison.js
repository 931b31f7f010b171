// Studies side by side.

import { greatest, html } from "vendor/libraries.js";
import { Alert, Badge, Value } from "elements.js";
import { ABSENT, commitOf, duration } from "format.js";
import { Trouble, usePolled } from "live/polling.js";
import { metricOf, scoreOf } from "metrics.js";
import { MAIN_PACKAGES } from "provenance.js";
import { distinct } from "trials.js";

const VERDICTS = { same: "the same", likely: "probably the same", unknown: "not known", different: "different" };

// There is a winner only where the scores mean the same, and were taken on the same rows.
function bestTestScore({ studies, test_rows }) {
  const scores = studies.map(({ plan }) => scoreOf(plan)), [{ key, sign }] = scores;
  if (test_rows.verdict !== "same" || scores.some((each) => each.key !== key || each.sign !== sign)) return undefined;
  return greatest(studies.map(({ final }) => final?.test_score).filter((each) => each != null), (each) => sign * each);
}

function resultRows(comparison) {
  const { studies } = comparison, best = bestTestScore(comparison);
  const row = (name, cell) => [name, studies.map((study) => cell(study) || ABSENT)];
  const scored = (value) => (study) => scoreOf(study.plan).show(value(study));
  const tested = scored(({ final }) => final?.test_score);
  const others = distinct(studies.flatMap(({ final }) => Object.keys(final?.test_metrics ?? {}))).filter((key) => studies.some(({ plan }) => plan.objective !== key));
  return [
    row("State", ({ state }) => html`<${Badge} state=${state} />`),
    row("Metric", ({ plan }) => scoreOf(plan).name),
    row("Test", (study) => (best !== undefined && study.final?.test_score === best ? html`<b class="best">${tested(study)} · best</b>` : tested(study))),
    ...others.map((key) => row(`Test ${key}`, ({ plan, final }) => metricOf(plan, key).show(final?.test_metrics[key]))),
    row("Validation", scored(({ final }) => final?.validation_score)),
    row("Search's best", scored(({ best }) => best?.validation_score)),
    row("Trials", ({ progress }) => String(progress.trials_done)),
    row("Time", ({ cost }) => duration(cost.wall_seconds)),
    row("Workers' time", ({ cost }) => duration(cost.worker_seconds + cost.final_worker_seconds)),
    row("Trainings", ({ cost }) => cost.trainings?.toFixed(1)),
    row("Owner", ({ owner }) => owner),
    row("Commit", commitOf),
    row("Data's fingerprint", ({ data }) => data?.fingerprint),
  ].filter(([, cells]) => cells.some((cell) => cell !== ABSENT));
}

const differenceRows = (differences) =>
  Object.entries(differences).map(([name, values]) => [name, values.map((value) => (value === null ? ABSENT : html`<${Value} value=${value} />`))]);

const breakable = (dottedKey) => dottedKey.split(/(?<=\.)/).map((part) => html`${part}<wbr />`);

function verdictOf(split, { verdict, reason, groups }) {
  const alike = verdict === "same" ? [] : groups.filter((group) => group.length > 1).map((group) => group.join(" = "));
  return `${split} rows are ${VERDICTS[verdict]}: ${[reason, ...alike].join("; ")}.`;
}

function Comparison({ comparison }) {
  const { studies, test_rows, validation_rows } = comparison, isMain = ([name]) => MAIN_PACKAGES.includes(name);
  const sections = Object.entries({
    "Results": resultRows(comparison),
    "The winners differ in": differenceRows(comparison.config),
    "The specs differ in": differenceRows(comparison.spec),
    "The packages differ in": differenceRows(comparison.packages).sort((a, b) => isMain(b) - isMain(a)),
  });
  const tested = verdictOf("Test", test_rows);
  return html`
    ${test_rows.verdict === "different" ? html`<${Alert}>${tested}<//>` : html`<p class="note">${tested}</p>`}
    <p class="note">${verdictOf("Validation", validation_rows)}</p>
    <section class="card" id="comparison">
      <div class="scroll">
        <table>
          <thead><tr><td />${studies.map(({ id, name }) => html`<th><a href="#${id}">${name}</a><br />${id}</th>`)}</tr></thead>
          ${sections.map(([title, rows]) => rows.length > 0 && html`
            <tbody>
              <tr><th colspan=${studies.length + 1}><h2>${title}</h2></th></tr>
              ${rows.map(([name, cells]) => html`<tr key=${name}><th scope="row">${breakable(name)}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}
            </tbody>`)}
        </table>
      </div>
    </section>`;
}

export function ComparisonView({ query }) {
  const polled = usePolled(`comparison?${query}`);
  return html`<h1>Comparison</h1>${polled.value && html`<${Comparison} comparison=${polled.value} />`}<${Trouble} ...${polled} />`;
}

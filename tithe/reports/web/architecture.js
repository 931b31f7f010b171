// The best architecture, and the scores that chose it.

import { html } from "vendor/libraries.js";
import { Cells } from "charts/cells.js";
import { Card, Table } from "elements.js";
import { setting } from "format.js";
import { distinct } from "trials.js";

const bestOf = (study) => (study.final ?? study.best)?.architecture;

function Choices({ architecture, choices = {} }) {
  const rows = Object.entries(architecture).map(([name, option]) => {
    const options = choices[name]?.choices ?? [];
    return [name, html`<b>${setting(option)}</b>`, options.length > 0 && setting(options[0]), options.map(setting).join(", ")];
  });
  return html`<${Table} headers=${["Choice", "Chosen", "Original", "Options"]} rows=${rows} />`;
}

export function BestArchitecture({ study }) {
  const architecture = bestOf(study);
  return architecture && html`
    <${Card} title="Best architecture" wide>
      ${typeof architecture === "string"
        ? html`<${Cells} architecture=${architecture} /><code>${architecture}</code>`
        : html`<${Choices} architecture=${architecture} choices=${study.plan.choices} />`}
    <//>`;
}

export function SupernetScores({ study, results }) {
  const best = JSON.stringify(bestOf(study));
  const search = results.trials.find((trial) => trial.decisions.length + trial.alpha.length > 0 && JSON.stringify(trial.architecture) === best);
  if (!search) return null;
  const { alpha, decisions } = search, isCell = typeof search.architecture === "string";
  const shaded = (weight, name = "") => html`<span class="weight" style=${{ "--weight": `${Math.min(80, 100 * weight)}%` }}>${name} ${weight.toFixed(3)}</span> `;
  const operations = distinct(alpha.flatMap((each) => Object.keys(each.weights)));
  const weights = ({ weights }) => (isCell
    ? operations.map((name) => name in weights && shaded(weights[name]))
    : [Object.entries(weights).map(([name, weight]) => shaded(weight, name))]);
  const scores = ({ without }) => Object.entries(without).sort((a, b) => a[1] - b[1]).map(([name, score]) => `${name}: ${score?.toFixed(3)}`).join(", ");
  return html`
    ${alpha.length > 0 && html`
      <${Card} title="Architecture weights" note="The softmax of α, at the end of trial ${search.number}." wide=${isCell}>
        <${Table} headers=${isCell ? ["Edge", ...operations] : ["Choice", "Options"]} rows=${alpha.map((each) => [each.edge, ...weights(each)])} />
      <//>`}
    ${decisions.length > 0 && html`
      <${Card} title="Projection" wide=${isCell}
        note="The supernet's score (minus its loss, by default) without each candidate, in the order of the decisions. The one that is missed most is kept.">
        <${Table} headers=${["Decision", "Outcome", "Score without"]} rows=${decisions.map((each) => [each.subject, each.outcome, scores(each)])} />
      <//>`}`;
}

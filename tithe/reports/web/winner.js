// The configuration that won, beside those that the spec gave as starts.

import { html } from "vendor/libraries.js";
import { Card, Copy, Settings, TrialLink } from "elements.js";
import { effort } from "format.js";
import { settingsOf } from "trials.js";

function Entry({ role, best, results: { score, further, varied }, onOpen }) {
  const settings = settingsOf(best), isArchitecture = (name) => best.architecture && name.split(".")[0] === "architecture";
  const tuned = varied.filter((name) => !isArchitecture(name)), names = tuned.length ? tuned : [...settings.keys()].filter((name) => !isArchitecture(name));
  const metrics = further.filter(({ key }) => key in best.metrics).map(({ key, name, show }) => `, ${name} ${show(best.metrics[key])}`);
  return html`
    <div class="entry">
      <p>
        <b>${role}</b> · ${best.phase} trial <${TrialLink} number=${best.trial} onOpen=${onOpen} />
        ${` · ${effort(best)} · validation ${score.name} ${score.show(best.validation_score)}`}${metrics}
      </p>
      <${Settings} settings=${settings} names=${names} />
    </div>`;
}

export function Winner({ study, results, onOpen }) {
  const winner = study.final ?? study.best;
  const entry = (role, best) => html`<${Entry} ...${{ role, best, results, onOpen }} />`;
  return winner && html`
    <${Card} title="Configuration" controls=${html`<${Copy} text=${JSON.stringify(winner.config, null, 2)} />`} wide>
      ${entry(study.final ? "Winner" : study.finished_at ? "Best" : "Best so far", winner)}
      ${study.starts.map((best) => entry("Yours", best))}
    <//>`;
}

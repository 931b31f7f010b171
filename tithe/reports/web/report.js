// The self-contained report.

import { html, render } from "vendor/libraries.js";
import { Details } from "details.js";
import { Headline } from "headline.js";

const { study, trials, insights } = JSON.parse(document.getElementById("data").textContent);
const training = (number) => html`<code class="command" title="Train this one">tithe train ${study.id} ${number}</code>`;
study.progress.expected_end = null;

render(html`
  <header><b>Tithe</b><span class="note">Study report</span></header>
  <main>
    <${Headline} study=${study} saving=${insights.saving} />
    <${Details} ...${{ study, trials, insights, training }} />
  </main>`, document.getElementById("page"));

// Parts that several views use. Preact makes strings into text nodes, so users' text is never read as markup.

import { html, max, useErrorBoundary, useState } from "vendor/libraries.js";
import { setting } from "format.js";

export function Card({ title, note, controls, wide, children }) {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  return html`
    <section class=${wide ? "card wide" : "card"} aria-label=${title}>
      <div class="heading"><h2>${title}</h2>${controls}</div>
      ${note && html`<p class="note">${note}</p>`}
      ${error ? html`<p class="error">This cannot be shown: ${error.message}</p>` : children}
    </section>`;
}

// A row keeps its nodes for as long as it keeps its key, which is its position unless `keys` has one.
export const Table = ({ headers, rows, keys = [] }) => html`
  <div class="scroll">
    <table>
      <thead><tr>${headers.map((each) => html`<th>${each}</th>`)}</tr></thead>
      <tbody>${rows.map((row, index) => html`<tr key=${keys[index] ?? index}>${row.map((each) => html`<td>${each}</td>`)}</tr>`)}</tbody>
    </table>
  </div>`;

// Pairs of a name and a value. Those without a value are left out.
export const Facts = ({ rows }) => html`
  <dl>${rows.map(([name, value]) => (value ? html`<dt>${name}</dt><dd>${value}</dd>` : null))}</dl>`;

// Rows of a name, an amount and its text.
export function Meters({ rows }) {
  const most = max(rows, ([, amount]) => amount) || 1;
  return html`
    <div class="meters">
      ${rows.map(([name, amount, text]) => html`<span title=${name}>${name}</span><meter max=${most} value=${amount} aria-label=${name} /><span>${text}</span>`)}
    </div>`;
}

// `options` are pairs of a value and its text.
export const Select = ({ label, value, options, onChoose }) => html`
  <select aria-label=${label} value=${value} onChange=${(event) => onChoose(event.target.value)}>
    ${options.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
  </select>`;

export const Badge = ({ state }) => html`<span class="badge ${state}">${state}</span>`;
export const Alert = ({ children }) => (children ? html`<div class="alert" role="alert">${children}</div>` : null);
export const TrialLink = ({ number, onOpen }) => html`
  <button class="link" aria-label="Trial ${number}" onClick=${() => onOpen(number)}>${number}</button>`;

export const Value = ({ value }) => html`
  <span class=${value === undefined ? "unset" : undefined} title=${JSON.stringify(value)}>${setting(value)}</span>`;

export const Settings = ({ settings, names }) => html`
  <div class="settings">
    ${names.filter((name) => settings.has(name)).map((name) => html`<code key=${name}>${name}=<${Value} value=${settings.get(name)} /></code> `)}
  </div>`;

export function Traceback({ error, open }) {
  const [headline, ...rest] = error.split("\n");
  if (!rest.length) return html`<p class="error">${headline}</p>`;
  return html`<details class="error" open=${open}><summary>${headline}</summary><pre tabindex="0">${rest.join("\n")}</pre></details>`;
}

// Browsers give no clipboard to a page that came over plain HTTP from another machine.
export function Copy({ text }) {
  const [copied, setCopied] = useState(null);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return navigator.clipboard && html`<button onClick=${copy}>${copied === text ? "Copied" : "Copy exact values"}</button>`;
}

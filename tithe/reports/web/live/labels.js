// What the kept model says of the labels. It shows the data's rows, so it is no part of a report.

import { html, useState } from "vendor/libraries.js";
import { Card, Table } from "elements.js";
import { ABSENT, count, percent, setting } from "format.js";

const FIRST_SUSPECTS = 12, MOST_CLASSES = 50;

const placeOf = ({ row, file }) => (file ? `${file}, row ${row}` : `row ${row}`);

function Suspects({ suspects, checked }) {
  const [all, setAll] = useState(false), shown = all ? suspects : suspects.slice(0, FIRST_SUSPECTS);
  const rows = shown.map((each) => [placeOf(each), setting(each.label), setting(each.suggested), percent(each.score)]);
  const pictured = (each) => html`
    <figure>
      ${each.picture && html`<img src=${each.picture} alt=${placeOf(each)} />`}
      <figcaption><b>${setting(each.label)} → ${setting(each.suggested)}</b><span class="note">${percent(each.score)} · ${placeOf(each)}</span></figcaption>
    </figure>`;
  const note = `Of ${count(checked, "row")}, likeliest first: the label, the model's suggestion, and roughly the chance that the label is wrong. An export's suspects.csv has more.`;
  return html`
    <${Card} title="Labels that may be wrong" note=${note} wide>
      ${suspects[0].picture
        ? html`<div class="pictures">${shown.map(pictured)}</div>`
        : html`<${Table} headers=${["Row", "Label", "Suggested", "Chance"]} rows=${rows} />`}
      ${suspects.length > FIRST_SUSPECTS && html`<div class="row"><button onClick=${() => setAll(!all)}>${all ? "Show fewer" : `Show ${suspects.length}`}</button></div>`}
    <//>`;
}

function Classes({ classes }) {
  const rows = classes.toSorted((a, b) => (a.recall ?? 1) - (b.recall ?? 1)).slice(0, MOST_CLASSES).map((each) => [
    setting(each.name),
    `${each.rows}${each.rare ? ", rare" : ""}`,
    each.recall == null ? ABSENT : percent(each.recall),
    each.confused_with == null ? ABSENT : `${setting(each.confused_with)}, in ${percent(each.confused_share)} of its rows`,
  ]);
  const note = classes.length > MOST_CLASSES && `The worst ${MOST_CLASSES} of ${classes.length}. An export's classes.csv has them all.`;
  return html`
    <${Card} title="Rare or confused classes" note=${note} wide><${Table} headers=${["Class", "Rows", "Recall", "Taken for"]} rows=${rows} /><//>`;
}

export function Labels({ review: { suspects, classes, rows_checked } }) {
  const troubled = classes.filter((each) => each.rare || each.confused_with != null);
  return html`
    ${suspects.length > 0 && html`<${Suspects} suspects=${suspects} checked=${rows_checked} />`}
    ${troubled.length > 0 && html`<${Classes} classes=${troubled} />`}`;
}

// Who submitted a study, and the code, packages and data that it ran on.

import { html } from "vendor/libraries.js";
import { Card, Facts } from "elements.js";
import { commitOf, moment } from "format.js";
import { distinct } from "trials.js";

export const MAIN_PACKAGES = ["python", "tithe", "torch", "numpy", "ray", "lightning", "transformers"];

function changes(earlier, latest) {
  const [then, now] = [earlier, latest].map((each) => ({ commit: commitOf(each), ...each.packages }));
  const changed = distinct([...Object.keys(then), ...Object.keys(now)]).filter((name) => then[name] !== now[name]);
  return changed.map((name) => (then[name] ? `${name} ${then[name]}` : `no ${name}`)).join(", ");
}

// Without `provenance`, it shows what the study's own record has.
export function Provenance({ study, provenance }) {
  const { packages = {}, earlier = [] } = provenance ?? {}, all = Object.keys(packages).sort();
  const versions = (names) => names.map((name) => `${name} ${packages[name]}`).join(", ");
  const rows = [
    ["Submitted", `${moment(study.created_at)} by ${study.owner}`],
    ["Commit", commitOf(study)],
    ["Data's fingerprint", study.data?.fingerprint],
    ["Rows", study.data && Object.entries(study.data.rows).map(([split, rows]) => `${split} ${rows}`).join(", ")],
    ["Ran on", versions(MAIN_PACKAGES.filter((name) => name in packages))],
    ...earlier.map((each) => [`Launch ${each.attempt} had`, changes(each, provenance)]),
  ];
  return html`
    <${Card} title="Provenance" wide>
      <${Facts} rows=${rows} />
      ${all.length > 0 && html`<details><summary>All ${all.length} packages</summary><p class="note">${versions(all)}</p></details>`}
      <details><summary>The spec</summary><pre tabindex="0">${JSON.stringify(study.spec, null, 2)}</pre></details>
    <//>`;
}

// The controller's page: the view that the address names, for whoever has signed in.

import { html, render } from "vendor/libraries.js";
import { currentToken, read, session, setToken } from "live/api.js";
import { ComparisonView } from "live/comparison.js";
import { ListView } from "live/list.js";
import { Trouble, useLoaded } from "live/polling.js";
import { SignIn } from "live/sign-in.js";
import { StudyView } from "live/study.js";

const Frame = ({ corner, children }) => html`
  <header><a href="#"><b>Tithe</b></a><div class="row">${corner}</div></header>
  <main>${children}</main>`;

function View({ hash, user }) {
  const [, place, query] = hash.match(/^#?([^?]*)\??(.*)/);
  if (!place) return html`<${ListView} query=${query} />`;
  return html`
    <a href="#">← All studies</a>
    ${place === "compare" ? html`<${ComparisonView} query=${query} />` : html`<${StudyView} id=${place} user=${user} />`}`;
}

function SignedIn({ hash, visit }) {
  const { value: user, trouble } = useLoaded(() => read("me"), "once");
  const corner = html`
    ${user && html`<span class="note" id="user">${user.name}${user.role !== user.name && ` · ${user.role}`}</span>`}
    <button onClick=${() => setToken(null)}>Sign out</button>`;
  return html`
    <${Frame} corner=${corner}>${user ? html`<${View} key=${visit} hash=${hash} user=${user} />` : html`<${Trouble} trouble=${trouble} />`}<//>`;
}

let visits = 0;

function show(reason) {
  document.title = "Tithe";
  const page = currentToken()
    ? html`<${SignedIn} hash=${location.hash} visit=${++visits} />`
    : html`<${Frame}><${SignIn} reason=${reason} /><//>`;
  render(page, document.getElementById("page"));
}

addEventListener("hashchange", () => show());
session.addEventListener("change", (event) => show(event.detail));
show();

// The form that asks for a token.

import { html, useLayoutEffect, useRef } from "vendor/libraries.js";
import { Alert } from "elements.js";
import { setToken } from "live/api.js";

export function SignIn({ reason }) {
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  function submit(event) {
    event.preventDefault();
    setToken(input.current.value.trim());
  }
  return html`
    <form class="card sign-in" onSubmit=${submit}>
      <h1>Sign in</h1>
      <${Alert}>${reason}<//>
      <label for="token">Token</label>
      <input ref=${input} id="token" type="password" required pattern="\\s*[!-~][ -~]*\\s*" autocomplete="current-password" />
      <button class="primary">Sign in</button>
      <p class="note">An admin issues personal tokens with <code>tithe user add</code>.</p>
      <p class="note">The admin's is in <code>~/.tithe/token</code> on the controller's machine, unless <code>TITHE_TOKEN</code> was set.</p>
    </form>`;
}

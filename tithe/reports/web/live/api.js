// Requests to the controller. The token goes in a header and never in a cookie, so no other site can send it.

const TIMEOUT_SECONDS = 60;
// A proxy may serve the page under any path, with or without a last slash, and other controllers beside it.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

// It says "change" at each signing in or out, with the reason for the latter.
export const session = new EventTarget();
export const currentToken = () => sessionStorage.getItem(BASE);

export function setToken(token, reason = "") {
  if (token) sessionStorage.setItem(BASE, token);
  else sessionStorage.removeItem(BASE);
  session.dispatchEvent(new CustomEvent("change", { detail: reason }));
}

async function refusal(response) {
  const { detail = `the answer was HTTP ${response.status}` } = await response.json().catch(() => ({}));
  return Array.isArray(detail) ? detail.map((each) => `${each.path} ${each.message}`).join("; ") : detail;
}

export async function request(path, options = {}) {
  const token = currentToken();
  const response = await fetch(`${BASE}v1/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } }).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? `the controller gave no answer in ${TIMEOUT_SECONDS} s` : "the controller cannot be reached");
  });
  if (response.status === 401 && token === currentToken()) setToken(null, "That token was refused.");
  if (!response.ok) throw new Error(await refusal(response));
  return response;
}

export const read = async (path, options) => (await request(path, { signal: AbortSignal.timeout(1000 * TIMEOUT_SECONDS), ...options })).json();
export const post = (path, body) => read(path, { method: "POST", body: JSON.stringify(body) });

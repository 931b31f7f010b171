// Keeping what is shown up to date, and saying when it is not.

import { html, useEffect, useRef, useState } from "vendor/libraries.js";
import { duration } from "format.js";
import { read } from "live/api.js";

const POLL_MILLISECONDS = 1500, LATE_MILLISECONDS = 4000, LONGEST_REST_MILLISECONDS = 20_000;
const REST_FACTOR = 4; // so that a large study keeps neither the controller nor the browser busy

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const visible = () => document.hidden && new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));

// Reads a path again and again, while the tab is visible. `replace` shows a newer value, and drops any answer still to come.
export function usePolled(path) {
  const [state, setState] = useState({}), turn = useRef(0);
  useEffect(() => {
    let open = true;
    (async () => {
      while (open) {
        const asked = turn.current, update = (change) => open && asked === turn.current && setState((old) => ({ ...old, ...change }));
        const timer = setTimeout(update, LATE_MILLISECONDS, { trouble: "the controller is slow to answer" });
        await read(path).then((value) => update({ value, at: Date.now(), trouble: null }), (error) => update({ trouble: error.message }));
        clearTimeout(timer);
        await sleep(POLL_MILLISECONDS);
        await visible();
      }
    })();
    return () => (open = false);
  }, [path]);
  function replace(value) {
    turn.current += 1;
    setState({ value, at: Date.now() });
  }
  return { ...state, replace };
}

// Calls `load(previous)` when `version` has changed or the last call failed: one call at a time, with a rest after each.
export function useLoaded(load, version) {
  const [state, setState] = useState({}), update = (change) => setState((old) => ({ ...old, ...change }));
  useEffect(() => {
    if (state.busy || state.version === version) return;
    update({ busy: true });
    (async () => {
      const began = performance.now();
      try {
        update({ value: await load(state.value), version, trouble: null });
        await sleep(0); // so that the time to draw it counts too
        await sleep(Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MILLISECONDS));
      } catch (error) {
        update({ trouble: error.message });
        await sleep(POLL_MILLISECONDS);
      }
      update({ busy: false });
    })();
  }, [version, state]);
  return state;
}

// It floats, so that no control moves when it comes or goes. `at` is when the data on show was read.
export function Trouble({ trouble, at }) {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = trouble && setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, [trouble]);
  const state = at ? `This is ${duration(Math.round((Date.now() - at) / 1000))} old` : "Not loaded";
  return trouble && html`<div class="alert floating" role="status">${state}: ${trouble}. Still trying.</div>`;
}

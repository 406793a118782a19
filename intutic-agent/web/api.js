// Calls the console's routes, with the token and for the chosen workspace.

import { h } from "./dom.js";

/** Takes the token out of the address, where a screen or the history would show it. */
export function takeToken() {
  const token = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", "#/sessions");
  }
}

/**
 * @param {string} path
 * @param {Record<string, string>} [query]
 * @param {object} [body] With one, it is a POST.
 */
export async function call(path, query = {}, body) {
  const workspace = sessionStorage.getItem("workspace");
  const parameters = new URLSearchParams({ ...(workspace && { workspace }), ...query });
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${path}?${parameters}`, { headers, ...sent }).catch(() => {
    throw new Error(
      "the console does not answer; start `intutic console` again, and open its link",
    );
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/**
 * Gives a function that draws what it is given only if that has changed, so that a selection lasts.
 * @template T
 * @param {(value: T) => void} draw
 * @returns {(value: T) => void}
 */
export function onChange(draw) {
  let drawn = "";
  return (value) => {
    const text = JSON.stringify(value);
    if (text !== drawn) draw(value);
    drawn = text;
  };
}

/**
 * @param {string} id
 * @param {Child} [label]
 */
export function sessionLink(id, label = id) {
  return h("a", { href: `#/sessions/${encodeURIComponent(id)}` }, label);
}

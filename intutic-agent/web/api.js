// Calls the console's routes, and keeps what they give on the page.

import { address } from "./address.js";
import { authorized } from "./token.js";

/**
 * Calls a route for the workspace that the address names.
 * @param {string} path
 * @param {Record<string, string | undefined>} [query] Empty values are left out.
 * @param {object} [body] With one, it is a POST.
 */
export async function call(path, query = {}, body) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries({ workspace: address().query.workspace, ...query })) {
    if (value) parameters.set(name, value);
  }
  const options = {
    headers: authorized(),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  };
  const response = await fetch(`${path}?${parameters}`, options).catch(() => {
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
    // The time of a check changes with every call, and is no reason to draw.
    const text = JSON.stringify([value, location.hash], (key, own) =>
      key === "checked" ? 0 : own,
    );
    if (text !== drawn) draw(value);
    drawn = text;
  };
}

/**
 * Gives a function that loads a value, and draws it if it has changed. An answer that arrives after
 * that of a later call is dropped.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(value: T) => void} draw
 */
export function refresher(load, draw) {
  const drawChanged = onChange(draw);
  let [calls, latest] = [0, 0];
  return async () => {
    const own = ++calls;
    const value = await load();
    if (own < latest) return;
    latest = own;
    drawChanged(value);
  };
}

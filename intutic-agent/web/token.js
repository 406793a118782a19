// Keeps the token, and hands it to the console's other tabs.
//
// A browser connects a channel only between pages of one origin, port included. A cookie would be
// sent to every port of the host, and local storage would outlive the tabs in a file.

const tabs = new BroadcastChannel("token");
/** How long a new tab waits for the token before it says that it has none. */
const PATIENCE_MS = 1000;

/** @param {string | null} [token] */
export function authorized(token = sessionStorage.getItem("token")) {
  return { authorization: `Bearer ${token}` };
}

/** Takes the token out of the address, where a screen or the history would show it. */
export function takeToken() {
  const token = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", "#/sessions");
    tabs.postMessage(token);
  }
}

/**
 * Asks the other tabs for the token if this one has none, and answers them from now on.
 * @param {() => void} start Called once, and again whenever a new token has come.
 */
export function shareToken(start) {
  takeToken();
  const hasToken = sessionStorage.getItem("token") !== null;
  const timer = setTimeout(start, hasToken ? 0 : PATIENCE_MS);
  tabs.addEventListener("message", async ({ data: offer }) => {
    const own = sessionStorage.getItem("token");
    if (offer === null && own) tabs.postMessage(own);
    if (offer === null || offer === own) return;
    // The other tab may be left over from an earlier console at this port.
    const { ok } = await fetch("/workspaces", { headers: authorized(offer) });
    if (!ok || offer === sessionStorage.getItem("token")) return;
    sessionStorage.setItem("token", offer);
    clearTimeout(timer);
    start();
  });
  if (!hasToken) tabs.postMessage(null);
}

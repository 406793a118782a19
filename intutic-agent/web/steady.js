// Buttons that decide something, and so must not take a click or a key that was meant for another.

import { h } from "./dom.js";

/** A button takes a press only once it has been on the screen, in one place, for this long. */
const STILL_MS = 700;

/** @type {WeakMap<Element, {place: string, since: number}>} */
const standings = new WeakMap();
let pageHeight = 0;

/**
 * A button that ignores a press if it has just appeared, moved or been pressed. It also ignores the
 * second click of a double click, and a key that is held down.
 * @param {import("./dom.js").Attributes} attributes
 * @param {() => void} press
 * @param {Child[]} children
 */
export function steadyButton(attributes, press, ...children) {
  let beganEarly = false;
  /** @param {Event} event It may have been queued for a while, so its own time counts. */
  const isEarly = (event) => {
    notePlaces();
    return event.timeStamp < (standings.get(button)?.since ?? Infinity);
  };
  const state = { type: "button", "data-steady": true, "aria-disabled": true };
  const button = h("button", { ...state, ...attributes }, ...children);
  button.addEventListener("pointerdown", (event) => {
    beganEarly = isEarly(event);
  });
  button.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") beganEarly = event.repeat || isEarly(event);
  });
  button.addEventListener("click", (event) => {
    const counts = !beganEarly && !isEarly(event) && event.detail <= 1;
    beganEarly = false;
    restartWait(button);
    if (counts) press();
  });
  return button;
}

/** @param {Element} button */
function restartWait(button) {
  const standing = { place: placeOf(button), since: Infinity };
  standings.set(button, standing);
  button.setAttribute("aria-disabled", "true");
  const end = () => {
    if (standings.get(button) !== standing) return;
    standing.since = performance.now();
    button.removeAttribute("aria-disabled");
  };
  // A hidden tab draws no frame, so its wait starts when it is shown.
  requestAnimationFrame(() => setTimeout(end, STILL_MS));
}

/** @param {Element} button */
function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x + scrollX)} ${Math.round(y + scrollY)}`;
}

function notePlaces() {
  const buttons = [...document.querySelectorAll("[data-steady]")];
  if (buttons.length === 0) return;
  const { scrollHeight } = document.documentElement;
  // A page that gets shorter while it is scrolled to its end moves everything on the screen.
  const hasSlid =
    scrollHeight < pageHeight && scrollY > 0 && scrollY + innerHeight >= scrollHeight - 1;
  pageHeight = scrollHeight;
  const moved = buttons.filter((own) => hasSlid || standings.get(own)?.place !== placeOf(own));
  moved.forEach(restartWait);
}

new MutationObserver(notePlaces).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden"],
});
addEventListener("resize", notePlaces);

// Builds elements. Text only ever becomes a text node, so nothing in it is markup.

/** What would turn a line around, or show nothing. */
const HIDDEN = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @typedef {Record<string, string | number | boolean | ((event: Event) => void)>} Attributes */

/** @param {string} text */
export function plain(text) {
  return text.replace(HIDDEN, (own) => `\\u{${own.codePointAt(0)?.toString(16)}}`);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) {
    if (child instanceof Node) element.append(child);
    else if (typeof child === "string" || typeof child === "number")
      element.append(plain(`${child}`));
  }
  return element;
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event that it is named for.
 */
function equip(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, `${value}`);
    else if (value !== false) element.setAttribute(name, plain(`${value}`));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes Or only its class.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  return fill(equip(document.createElement(tag), named), children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(
    equip(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes),
    children,
  );
}

/**
 * @param {Tone | "live"} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", `badge ${tone}`, text);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export function card(title, aside, ...children) {
  return h(
    "section",
    "card",
    h("div", "card-head", h("h2", {}, title), h("div", "muted", aside)),
    ...children,
  );
}

/** @param {string} text */
export function empty(text) {
  return h("p", "empty", text);
}

/**
 * @param {string[]} heads One that ends in `#` is over numbers.
 * @param {Child[][]} rows
 */
export function table(heads, rows) {
  const kinds = heads.map((head) => (head.endsWith("#") ? "number" : ""));
  const head = h("tr", {}, ...heads.map((own, at) => h("th", kinds[at], own.replace("#", ""))));
  const body = rows.map((cells) =>
    h("tr", {}, ...cells.map((cell, at) => h("td", kinds[at], cell))),
  );
  return h("div", "scroll", h("table", {}, h("thead", {}, head), h("tbody", {}, ...body)));
}

/** @param {[string, Child | Child[]][]} pairs Those with nothing to say are left out. */
export function facts(pairs) {
  const rows = pairs.map(([name, value]) => ({ name, values: [value].flat().filter(Boolean) }));
  const said = rows.filter(({ values }) => values.length > 0);
  return h(
    "dl",
    {},
    ...said.flatMap(({ name, values }) => [h("dt", {}, name), h("dd", {}, ...values)]),
  );
}

/** @param {string[]} texts */
export function chips(texts) {
  return texts.map((text) => h("code", "chip", text));
}

/**
 * A row of buttons, of which one is pressed.
 * @template T
 * @param {[string, T][]} options
 * @param {T} chosen
 * @param {(value: T) => void} choose
 */
export function choices(options, chosen, choose) {
  const buttons = options.map(([label, value]) => {
    const click = () => {
      for (const own of buttons) own.setAttribute("aria-pressed", `${own === button}`);
      choose(value);
    };
    const button = h(
      "button",
      { type: "button", "aria-pressed": `${value === chosen}`, click },
      label,
    );
    return button;
  });
  return h("div", { class: "choices", role: "group" }, ...buttons);
}

/**
 * Gives a function that fills `list` with an element for each item. The element of an item that has
 * not changed stays, and with it the focus and any selection.
 * @template T
 * @param {Element} list
 * @param {(item: T) => Element} draw
 * @returns {(items: T[]) => void}
 */
export function lister(list, draw) {
  /** @type {Map<string, Element>} */
  let drawn = new Map();
  return (items) => {
    const earlier = drawn;
    drawn = new Map();
    for (const item of items) {
      const text = JSON.stringify(item);
      drawn.set(text, earlier.get(text) ?? draw(item));
    }
    for (const [text, element] of earlier) if (!drawn.has(text)) element.remove();
    let next = list.firstElementChild;
    for (const element of drawn.values()) {
      if (element === next) next = element.nextElementSibling;
      else list.insertBefore(element, next);
    }
  };
}

/** Gives `save`, which runs a change, and `notice`, which says why the latest change failed. */
export function saver() {
  const notice = h("p", { class: "unsaved", role: "alert", hidden: true });
  /** @param {() => Promise<unknown>} change */
  const save = (change) =>
    change().then(
      () => {
        notice.hidden = true;
      },
      (/** @type {Error} */ { message }) => {
        fill(notice, [`Not saved: ${message}`]).hidden = false;
      },
    );
  return { notice, save };
}

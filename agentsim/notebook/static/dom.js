// Building elements. Strings only ever become text nodes, so nothing from a run can be markup.

/** h("div.card.wide", {title: "…", onclick}, ...children). The attributes may be left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.map((name) => `as-${name}`).join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  fill(element, ...rest);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

let ids = 0;
const page = Math.random().toString(36).slice(2, 8);
export const newId = () => `as-${page}-${++ids}`;

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setAttribute(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

export function show(element, visible) {
  if (element.hidden === Boolean(visible)) element.hidden = !visible;
}

const ICONS = {
  back: "M3 3h2v10H3zM13 3v10L6 8z",
  step: "M11 3h2v10h-2zM3 3v10l7-5z",
  run: "M1.5 3v10L8 8zM8 3v10l6.5-5z",
  play: "M4 2.5v11L13 8z",
  pause: "M4 3h3v10H4zM9 3h3v10H9z",
  stop: "M3.5 3.5h9v9h-9z",
  reset: "M8 2.5a5.5 5.5 0 1 1-5.4 6.5h1.9A3.7 3.7 0 1 0 8 4.3V6.5L4 3.4 8 .5z",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

/**
 * A button that is switched off with `enable`, not `disabled`, so that it keeps the focus.
 * Unless it `repeats`, a double click is one click: the second may land on another call's button.
 */
export function button(label, action, options = {}) {
  const { kind, repeats, ...attributes } = options;
  let isAtWork = false;
  async function onclick(event) {
    if (element.getAttribute("aria-disabled") === "true") return;
    if (!repeats && (isAtWork || event.detail > 1)) return;
    isAtWork = true;
    try {
      await action();
    } finally {
      isAtWork = false;
    }
  }
  const spec = kind ? `button.button.${kind}` : "button.button";
  const element = h(spec, { type: "button", onclick, ...attributes }, label);
  return element;
}

export const enable = (element, on) => setAttribute(element, "aria-disabled", !on);

export function checkbox(label, onchange, attributes = {}) {
  const input = h("input", { type: "checkbox", ...attributes });
  input.addEventListener("change", () => onchange(input.checked));
  return { input, element: h("label.check", input, label) };
}

/** Give a select these [value, label] pairs, and keep its choice if that is still among them. */
export function setOptions(select, pairs) {
  const chosen = select.value;
  fill(
    select,
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
  if (pairs.some(([value]) => String(value) === chosen)) select.value = chosen;
}

export function select(label, pairs, onchange) {
  const element = h("select", { "aria-label": label, onchange: () => onchange(element.value) });
  setOptions(element, pairs);
  return element;
}

/**
 * Keeps a container's children in step with an object whose keys are ascending numbers.
 * `make(item, key)` returns `{element, update}`; with no `update`, a changed item is made anew.
 */
export function keyedList(container, make) {
  const shown = new Map();
  return (items = {}) => {
    for (const [key, entry] of shown) {
      if (items[key] === undefined || (items[key] !== entry.item && !entry.update)) {
        entry.element.remove();
        shown.delete(key);
      }
    }
    let next = container.firstChild;
    for (const [key, item] of Object.entries(items)) {
      let entry = shown.get(key);
      if (entry) next = entry.element.nextSibling;
      else {
        entry = make(item, key);
        shown.set(key, entry);
        container.insertBefore(entry.element, next);
      }
      if (entry.item !== item) entry.update?.(item);
      entry.item = item;
    }
  };
}

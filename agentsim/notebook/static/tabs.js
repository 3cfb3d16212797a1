// The drawer under the panes. A tab's `shown(screen)` is called while it is the open one.

import { h, newId, show } from "./dom.js";

export function tabs(app, parts) {
  const names = Object.keys(parts);
  const [buttons, bodies] = [{}, {}];
  let current;
  for (const name of names) {
    const id = newId();
    const tab = { type: "button", role: "tab", "aria-controls": id, onclick: () => open(name) };
    buttons[name] = h("button.tab", tab, name, parts[name].badge);
    bodies[name] = h(
      "div.tabbody",
      { id, role: "tabpanel", "aria-label": name, tabindex: 0 },
      parts[name].element,
    );
  }

  function open(wanted) {
    current = wanted;
    for (const name of names) {
      buttons[name].setAttribute("aria-selected", name === wanted);
      buttons[name].tabIndex = name === wanted ? 0 : -1;
      show(bodies[name], name === wanted);
    }
    parts[wanted].shown?.(app.screen);
  }

  function onkeydown(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    open(names.at((names.indexOf(current) + move) % names.length));
    buttons[current].focus();
  }

  open(names[0]);
  const list = h("div.tablist", { role: "tablist", onkeydown }, Object.values(buttons));
  return {
    element: h("div.drawer", list, Object.values(bodies)),
    open,
    draw(screen, old) {
      for (const name of names) parts[name].draw?.(screen, old);
      parts[current].shown?.(screen);
    },
  };
}

/** Asks again when `inputs` differ, one request at a time, and draws only the latest answer. */
export function refresher(request, draw, fail) {
  let [wanted, busy] = [[], false];
  return async (...inputs) => {
    if (inputs.length === wanted.length && inputs.every((input, i) => input === wanted[i])) return;
    wanted = inputs;
    if (busy) return;
    busy = true;
    for (let asked; asked !== wanted; ) {
      asked = wanted;
      try {
        const answer = await request(...asked);
        if (asked === wanted) draw(answer);
      } catch (error) {
        if (asked === wanted) fail(error);
      }
    }
    busy = false;
  };
}

export const problem = (error) => h("div.problem", { role: "alert" }, `✖ ${error.message}`);

// The drawer under the panes. A tab's `shown(screen)` is called while it is the open one,
// and a tab is hidden while its `isEmpty(screen)` holds.

import { h, newId, setAttribute, show } from "./dom.js";

export function tabs(app, parts) {
  const names = Object.keys(parts);
  const [buttons, bodies] = [{}, {}];
  let current;
  let preferred = names; // The one that was opened last is first.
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

  const offered = () => names.filter((name) => !parts[name].isEmpty?.(app.screen));

  function arrange() {
    const visible = offered();
    current = preferred.find((name) => visible.includes(name));
    for (const name of names) {
      setAttribute(buttons[name], "aria-selected", name === current);
      setAttribute(buttons[name], "tabindex", name === current ? 0 : -1);
      show(buttons[name], visible.includes(name));
      show(bodies[name], name === current);
    }
    show(element, current);
    if (!current) return;
    prefer(current); // A tab that comes back must not take the place of the one being read.
    parts[current].shown?.(app.screen);
  }

  function prefer(wanted) {
    preferred = [wanted, ...preferred.filter((name) => name !== wanted)];
  }

  function open(wanted) {
    prefer(wanted);
    arrange();
  }

  function onkeydown(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const visible = offered();
    open(visible.at((visible.indexOf(current) + move) % visible.length));
    buttons[current].focus();
  }

  const list = h("div.tablist", { role: "tablist", onkeydown }, Object.values(buttons));
  const element = h("div.drawer", list, Object.values(bodies));
  return {
    element,
    open,
    draw(screen, old) {
      for (const name of names) parts[name].draw?.(screen, old);
      arrange();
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

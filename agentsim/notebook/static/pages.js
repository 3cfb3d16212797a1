// A scrolling list that holds one window of the log, with buttons for the rest.

import { button, h, keyedList, setText, show } from "./dom.js";

export function pagedList(app, pane, list, make, ...after) {
  const turn = (label, page) =>
    button(label, () => turnPage(page), { kind: "quiet", repeats: true });
  const [earlier, later] = [turn("", "earlier"), turn("", "later")];
  const above = h("div.more", earlier, turn("First", "first"));
  const below = h("div.more", later, turn("Latest", "latest"));
  // The scroller is a reversed column, so it stays at its end as rows come, with no script.
  const element = h(
    "div.scroller",
    pane === "conversation" ? { tabindex: 0 } : {},
    h("div.scrolled", above, list, below, after),
  );
  const update = keyedList(list, make);
  let scrolled = false; // Kept here, as asking the element at each click would force a layout.
  element.addEventListener("scroll", () => (scrolled = element.scrollTop < 0), { passive: true });

  async function turnPage(page) {
    const anchor = { earlier: list.firstChild, later: list.lastChild }[page];
    const before = anchor?.getBoundingClientRect().top;
    await app.act("turn_page", { pane, page });
    if (anchor?.isConnected) element.scrollTop += anchor.getBoundingClientRect().top - before;
    else element.scrollTop = page === "first" ? -element.scrollHeight : 0;
  }

  function toEnd() {
    if (scrolled) element.scrollTop = 0;
  }

  return {
    element,
    toEnd,
    clear: () => update({}),
    showLatest: () => (below.hidden ? toEnd() : turnPage("latest")),
    draw(part, old) {
      if (part === old) return;
      update(part.rows);
      setText(earlier, `↑ ${part.earlier.toLocaleString("en")} earlier`);
      setText(later, `↓ ${part.later.toLocaleString("en")} later`);
      show(above, part.earlier);
      show(below, part.later);
    },
  };
}

/** Scroll only the list: scrollIntoView would move the notebook too. */
export function bringIntoView(scroller, item, toTheMiddle = false) {
  const [outer, inner] = [scroller, item].map((element) => element.getBoundingClientRect());
  const margin = toTheMiddle ? Math.max(0, outer.height - inner.height) / 2 : 0;
  if (inner.top < outer.top) scroller.scrollTop -= outer.top - inner.top + margin;
  else if (inner.bottom > outer.bottom) scroller.scrollTop += inner.bottom - outer.bottom + margin;
}

// A scrolling list that holds one window of the log, with buttons for the rest.

import { button, h, keyedList, setText, show } from "./dom.js";

export function pagedList(app, pane, list, make, ...after) {
  const turn = (label, page) => button(label, () => turnPage(page), { kind: "quiet" });
  const [earlier, later] = [turn("", "earlier"), turn("", "later")];
  const above = h("div.more", earlier, turn("First", "first"));
  const below = h("div.more", later, turn("Latest", "latest"));
  // The scroller is a reversed column, so it stays at its end as rows come, with no script.
  const element = h("div.scroller", h("div.scrolled", above, list, below, after));
  const update = keyedList(list, make);

  async function turnPage(page) {
    const anchor = { earlier: list.firstChild, later: list.lastChild }[page];
    const before = anchor?.getBoundingClientRect().top;
    await app.act("turn_page", { pane, page });
    if (anchor?.isConnected) element.scrollTop += anchor.getBoundingClientRect().top - before;
    else element.scrollTop = page === "first" ? -element.scrollHeight : 0;
  }

  return {
    element,
    draw(window, old) {
      if (window === old) return;
      update(window.rows);
      setText(earlier, `↑ ${window.earlier.toLocaleString("en")} earlier`);
      setText(later, `↓ ${window.later.toLocaleString("en")} later`);
      show(above, window.earlier);
      show(below, window.later);
    },
  };
}

/** Scroll only the list: scrollIntoView would move the notebook too. */
export function bringIntoView(scroller, item) {
  const [outer, inner] = [scroller, item].map((element) => element.getBoundingClientRect());
  if (inner.top < outer.top) scroller.scrollTop -= outer.top - inner.top;
  else if (inner.bottom > outer.bottom) scroller.scrollTop += inner.bottom - outer.bottom;
}

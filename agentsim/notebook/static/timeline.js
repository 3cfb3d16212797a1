// The log, a row to an event, with its filters.

import { h, newId, select, setOptions, setText, show } from "./dom.js";
import { bringIntoView, pagedList } from "./pages.js";

const SHOWS = [
  ["all", "All rows"],
  ["messages", "Messages"],
  ["tools", "Tool calls"],
  ["mocked", "Mocked"],
  ["errors", "Errors"],
  ["repeats", "Repeats"],
];

export function eventLine(row, attributes = {}) {
  return h(
    "div.row",
    { "data-style": row.style, ...attributes },
    h("span.step", String(row.step)),
    h("span.kind", h("span.sign", { "aria-hidden": "true" }, row.sign), row.label),
    h(
      "span.content",
      row.depth && h("span.muted", `${"↳".repeat(Math.min(row.depth, 6))} ${row.agent} `),
      row.tool && h("b", `${row.tool} `),
      h(row.tool ? "span.data" : "span", row.text),
    ),
    row.marks?.map((mark) => h("span.tag", { "data-style": "repeat" }, mark)),
    row.scope && h("span.tag", { "data-by": "mock" }, row.scope),
  );
}

export function timeline(app) {
  const prefix = newId();
  let marked = null;
  const list = h("div.rows", { role: "listbox", "aria-label": "Events", tabindex: 0 });
  const elementOf = (row) => list.querySelector(`[data-row="${row}"]`);
  const line = (item, row) => ({
    element: flagged(
      item.step,
      eventLine(item, {
        id: `${prefix}-${row}`,
        role: "option",
        "aria-selected": String(Number(row) === marked),
        "data-row": row,
        onclick: () => app.inspectRow(Number(row)),
      }),
    ),
  });

  /** Give a row the label that an experiment has for its step, or take it away. */
  function flagged(step, element) {
    const label = app.screen.experiments?.marks?.[step];
    element.querySelector(".as-flag")?.remove();
    element.toggleAttribute("data-flagged", Boolean(label));
    if (label) element.append(h("span.tag.flag", label));
    return element;
  }

  const empty = h("div.empty");
  const pages = pagedList(app, "timeline", list, line, empty);

  function mark(row) {
    elementOf(marked)?.setAttribute("aria-selected", "false");
    marked = row;
    const element = elementOf(row);
    if (!element) return list.removeAttribute("aria-activedescendant");
    element.setAttribute("aria-selected", "true");
    list.setAttribute("aria-activedescendant", element.id);
    bringIntoView(pages.element, element);
  }

  list.addEventListener("keydown", (event) => {
    const current = elementOf(marked);
    const targets = {
      ArrowUp: current ? current.previousSibling : list.lastChild,
      ArrowDown: current ? current.nextSibling : list.firstChild,
      Home: list.firstChild,
      End: list.lastChild,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    event.stopPropagation();
    targets[event.key]?.click();
  });

  let unanswered = 0; // An earlier filter's echo must not undo what has been typed since.
  async function filter() {
    unanswered++;
    const wanted = { show: kind.value, tool: tool.value, search: search.value, row: marked };
    await app.attempt(async () => {
      const kept = elementOf(await app.ask("set_filter", wanted));
      if (kept) bringIntoView(pages.element, kept);
    });
    unanswered--;
  }
  const kind = select("Show", SHOWS, filter);
  const tool = select("Only this tool", [], filter);
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    oninput: filter,
  });

  return {
    element: h(
      "div.pane",
      { role: "region", "aria-label": "Timeline" },
      h("div.bar", h("span.heading", "Timeline"), kind, tool, search),
      pages.element,
    ),
    mark,
    showLatest: pages.showLatest,
    async showStep(step) {
      const element = elementOf(await app.ask("show_step", { step }));
      if (element) bringIntoView(pages.element, element);
    },
    showOnly(wanted) {
      [kind.value, tool.value, search.value] = [wanted, "", ""];
      return filter();
    },
    draw(screen, old) {
      if (screen.run !== old.run) {
        mark(null);
        pages.element.scrollTop = 0;
      }
      const wasShown = marked === null || elementOf(marked);
      pages.draw(screen.timeline, old.timeline);
      if (!wasShown) mark(marked);
      if (screen.experiments?.marks !== old.experiments?.marks) {
        for (const [row, { step }] of Object.entries(screen.timeline.rows)) {
          flagged(step, elementOf(row));
        }
      }
      show(list, list.firstChild);
      setText(empty, screen.events ? "No event matches the filter." : "Send a message to begin.");
      show(empty, !list.firstChild);
      if (screen.tools !== old.tools) {
        const names = Object.values(screen.tools).map(({ key }) => [key, key]);
        setOptions(tool, [["", "All tools"], ...names]);
      }
      if (screen.filter !== old.filter && !unanswered) {
        ({ show: kind.value, tool: tool.value, search: search.value } = screen.filter);
      }
    },
  };
}

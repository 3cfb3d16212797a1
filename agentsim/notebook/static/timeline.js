// The log, a row to each of the lines of screen/lines.py, with its filters.

import { fill, h, newId, select, setOptions, setText, show } from "./dom.js";
import { bringIntoView, pagedList } from "./pages.js";
import { highlight, readSearch } from "./search.js";

const SHOWS = [
  ["all", "All rows"],
  ["messages", "Messages"],
  ["model", "Model calls"],
  ["tools", "Tool calls"],
  ["mocked", "Mocked"],
  ["errors", "Errors"],
  ["repeats", "Repeats"],
];

export const eventKey = (row) => 2 * row + 1;
export const rowAt = (key) => Math.floor(key / 2);
const isModelLine = (key) => key % 2 === 0;

export function eventLine(row, attributes = {}, pattern = null) {
  const content = h(
    "span.content",
    row.depth && h("span.muted", `${"↳".repeat(Math.min(row.depth, 6))} ${row.agent} `),
    row.tool && h("b", `${row.tool} `),
    h(row.tool ? "span.data" : "span", row.text),
  );
  const tag = (kind, text) => highlight(h("span.tag", { ...kind, title: text }, text), pattern);
  return h(
    "div.row",
    { "data-style": row.style, "data-outside": Boolean(row.outside), ...attributes },
    h("span.step", String(row.step ?? "")),
    h("span.kind", h("span.sign", { "aria-hidden": "true" }, row.sign), row.label),
    highlight(content, pattern),
    row.marks?.map((mark) => tag({ "data-by": MARKED_BY[mark] ?? "guard" }, mark)),
    row.who && tag({ "data-by": row.by }, row.who),
    row.outside && highlight(outsideLine(row.outside), pattern),
  );
}

const MARKED_BY = { "by hand": "hand", recorded: "replay" };

function outsideLine({ first, more }, opening = first[0].before ? "before this, " : "") {
  const effects = first.map(({ kind, target }) => `${kind} ${target}`);
  const text = [...effects, ...(more ? [`${more.toLocaleString("en")} more`] : [])].join(", ");
  return h(
    "div.outside",
    { title: `Reached outside: ${text}` },
    `↗ ${opening}outside: `,
    h("span.data", text),
  );
}

export function timeline(app) {
  const prefix = newId();
  let [marked, pattern] = [null, null];
  const list = h("div.rows", { role: "listbox", "aria-label": "Events", tabindex: 0 });
  const elementOf = (key) => list.querySelector(`[data-line="${key}"]`);

  function inspect(key, { step }) {
    if (!isModelLine(key)) return app.inspectRow(rowAt(key));
    app.inspectChat(step);
    mark(key);
  }

  function line(item, key) {
    const attributes = {
      id: `${prefix}-${key}`,
      role: "option",
      "aria-selected": String(Number(key) === marked),
      "data-line": key,
      onclick: () => inspect(Number(key), item),
    };
    const element = eventLine(item, attributes, pattern);
    if (app.screen.experiments?.marks?.[item.step]) flag(element, item);
    return { element };
  }

  /** Give a row the label that an experiment has for its step, or take it away. */
  function flag(element, { step }) {
    const label = app.screen.experiments?.marks?.[step];
    element.querySelector(".as-flag")?.remove();
    element.toggleAttribute("data-flagged", Boolean(label));
    const after = element.querySelector(".as-outside");
    if (label) element.insertBefore(h("span.tag.flag", label), after);
  }

  const [empty, latestEffects] = [h("div.empty"), h("div")];
  const pages = pagedList(app, "timeline", list, line, latestEffects, empty);

  function mark(key) {
    elementOf(marked)?.setAttribute("aria-selected", "false");
    marked = key;
    const element = elementOf(key);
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
    const wanted = { show: kind.value, tool: tool.value, search: search.value, line: marked };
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

  const matches = h("span.matches", { "aria-live": "polite" });

  function showOnly(wanted) {
    [kind.value, tool.value, search.value] = [wanted, "", ""];
    return filter();
  }

  async function showStep(step) {
    const key = await app.ask("show_step", { step });
    if (key === null) return;
    if (!elementOf(key)) {
      await showOnly("all"); // A filter was hiding it.
      await app.ask("show_step", { step });
    }
    const element = elementOf(key);
    if (element) bringIntoView(pages.element, element, true);
  }

  function drawRows(screen, old) {
    const { rows, earlier, later } = screen.timeline;
    const isNewSearch = screen.filter.search !== old.filter?.search;
    if (isNewSearch) {
      ({ pattern } = readSearch(screen.filter.search));
      pages.clear();
    }
    const wasShown = marked === null || elementOf(marked);
    pages.draw(screen.timeline, isNewSearch ? null : old.timeline);
    if (!wasShown) mark(marked);
    if (screen.experiments?.marks !== old.experiments?.marks) {
      for (const [key, item] of Object.entries(rows)) flag(elementOf(key), item);
    }
    const found = earlier + list.childElementCount + later;
    setText(
      matches,
      screen.filter.search.trim() &&
        `${found.toLocaleString("en")} ${found === 1 ? "match" : "matches"}`,
    );
  }

  return {
    element: h(
      "div.pane.timeline",
      { role: "region", "aria-label": "Timeline" },
      h("div.bar", h("span.heading", "Timeline"), kind, tool, search, matches),
      pages.element,
    ),
    mark: (row) => mark(row === null ? null : eventKey(row)),
    showLatest: pages.showLatest,
    showStep,
    /** Show a step's first row, and open it in Details. */
    async inspectStep(step) {
      const key = await app.ask("show_step", { step });
      if (key !== null) inspect(key, { step });
    },
    showOnly,
    draw(screen, old) {
      if (screen.run !== old.run) {
        mark(null);
        pages.toEnd();
      }
      drawRows(screen, old);
      if (screen.outside !== old.outside) {
        fill(latestEffects, screen.outside && outsideLine(screen.outside, "since then, "));
      }
      show(latestEffects, !screen.timeline.later);
      show(list, list.firstChild);
      setText(empty, screen.events ? NO_MATCH : opening(screen.status));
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

const NO_MATCH = "No row matches. Clear Search, or choose All rows and All tools.";

function opening({ can_step, can_say }) {
  if (can_step) return "Press Step or Run to begin.";
  return can_say ? "Send a message to begin." : "Nothing has happened yet.";
}

// What the program has printed, its state, and each update to that.

import { count, fill, h } from "./dom.js";
import { problem, refresher } from "./tabs.js";
import { eventLine } from "./timeline.js";
import { tree } from "./tree.js";

export function program(app) {
  const element = h("div.program");
  const section = (title, ...body) =>
    h("div.value", { role: "group", "aria-label": title }, h("div.heading", title), body);

  function draw({ printed, result, state, updates, earlier }) {
    const sections = [
      printed && section("Printed", h("div.json", printed)),
      result && section("Result", h("div.json", tree(result))),
      state && section("State", h("div.json", tree(state))),
      updates.length > 0 &&
        section(
          "Updates",
          earlier > 0 && h("div.muted", count(earlier, "earlier update")),
          updates.map((row) => eventLine(row, { title: row.text })),
        ),
    ].filter(Boolean);
    const nothing = h(
      "div.empty",
      "Nothing is printed or stored at this step. Press Step to go on.",
    );
    fill(element, sections.length ? h("div.values", sections) : nothing);
  }

  const refresh = refresher(
    () => app.ask("inspect_program"),
    draw,
    (error) => fill(element, problem(error)),
  );
  return {
    element,
    isEmpty: (screen) => !screen.has_program,
    shown: (screen) => refresh(screen.run, screen.events, screen.asides, screen.status.name),
  };
}

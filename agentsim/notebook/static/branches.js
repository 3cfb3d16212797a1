// The runs that going back has left: pick one to return to, or compare two.

import { button, count, enable, fill, h, select, setOptions, setText } from "./dom.js";
import { problem, refresher } from "./tabs.js";
import { eventLine } from "./timeline.js";

const SIGNS = { same: "", changed: "≠", removed: "◂", added: "▸" };

function pairLine({ skipped, change, first, left, right }) {
  if (skipped) return h("div.skipped", `${count(skipped, "event")} the same`);
  const side = (row) => (row ? eventLine(row, { title: row.text }) : h("div"));
  const title = first ? `${change}: the first difference` : change;
  const sign = h("b", { title, role: "img", "aria-label": title }, SIGNS[change]);
  return h(
    "div.pair",
    { "data-change": change, "data-first": first },
    side(left),
    sign,
    side(right),
  );
}

export function branches(app) {
  const badge = h("span.badge", { "aria-hidden": "true" });
  const index = (picker) => (picker.value === "" ? null : Number(picker.value));
  const [left, right] = ["Compare", "Branch"].map((label) =>
    select(label, [], () => shown(app.screen)),
  );
  const visit = button("Switch to it", () => app.act("switch_branch", { index: index(right) }));
  left.disabled = app.readOnly; // A file holds each branch's differences from its own run alone.
  const table = h("div.diff", { role: "group", "aria-label": "Differences" });
  const body = h(
    "div",
    h("div.pair.pickers", left, h("span.muted", "vs"), h("div.actions", right, visit)),
    table,
  );

  const refresh = refresher(
    (ours, theirs) => app.ask("compare", { left: ours, right: theirs }),
    ({ differences, rows, rest }) =>
      fill(
        table,
        h(
          "div.skipped",
          differences ? count(differences, "difference") : "These two runs are the same.",
        ),
        rows.map(pairLine),
        rest && h("div.skipped", count(rest, "later event")),
      ),
    (error) => fill(table, problem(error)),
  );

  function shown(screen) {
    enable(visit, right.value !== screen.branch_here);
    // A diff reads both runs in full, so it waits until this one is at rest.
    if (["running", "playing"].includes(screen.status.name)) return;
    refresh(index(left), index(right), screen.run, index(left) === null && screen.events);
  }

  return {
    element: body,
    isEmpty: (screen) => !Object.keys(screen.branches).length,
    badge,
    shown,
    draw(screen, old) {
      if (screen.branches === old.branches && screen.branch_left === old.branch_left) return;
      const pairs = Object.entries(screen.branches).map(([key, { name, steps, ending }]) => [
        key,
        `${name ?? `Branch ${Number(key) + 1}`} · ${count(steps, "step")} · ${ending}`,
      ]);
      setOptions(left, [["", "This run"], ...pairs]);
      setOptions(right, pairs);
      right.value = screen.branch_left; // So "Switch to it" goes there, and back again.
      setText(badge, String(pairs.length || ""));
    },
  };
}

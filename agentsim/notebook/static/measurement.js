// Shares of runs that pass, on one labelled scale, and what they show.

import { button, count, fill, h, setAttribute, setText, show } from "./dom.js";

const percent = (rate) => `${rate * 100}%`;
const SIGNS = { better: "✔ ", worse: "✖ ", same: "= ", unknown: "? " };

export const spent = (result) =>
  result.spent === undefined ? "" : `It took ${count(result.spent, "model call")}.`;

/** A rate as a dot on its 95% interval. */
function bar({ label, text, rate, low, high }) {
  const [span, dot] = [h("span.span"), h("span.dot")];
  span.style.left = percent(low);
  span.style.right = percent(1 - high);
  dot.style.left = percent(rate);
  return h(
    "div.rate",
    { role: "group", "aria-label": label },
    h("span", label),
    h("span.interval", { "aria-hidden": "true" }, rate !== undefined && [span, dot]),
    h("span.figures", text),
  );
}

export function scale(bars) {
  const ticks = ["0%", "50%", "100%"].map((tick) => h("span", tick));
  const axis = h(
    "div.rate.muted",
    h("span", "Runs that pass"),
    h("span.ticks", { "aria-hidden": "true" }, ticks),
    h("span.figures", "with the 95% interval"),
  );
  return h("div.scale", axis, bars.map(bar));
}

/** The result of "How often?", or of one test of a change. It grows as the runs end. */
export function measurement(app, name) {
  const [what, bars, notes] = [h("span"), h("div"), h("div.muted")];
  const conclusion = h("div.conclusion", { role: "status", "aria-label": "Conclusion" });
  const failures = h("div.failures");
  const lists = new Map();

  // The buttons are only added to, so that a click on one is not lost to the next result.
  function offer({ label, failures: found }, isAlone) {
    if (!lists.has(label)) {
      const title = isAlone ? "Open a failure:" : `Open a failure, ${label.toLowerCase()}:`;
      lists.set(label, failures.appendChild(h("div.actions", h("span.muted", title))));
    }
    const list = lists.get(label);
    const kept = [...list.querySelectorAll("button")].filter((each, place) => {
      if (Number(each.dataset.run) === found[place]?.run) return true;
      return each.remove();
    });
    for (const [place, { run, ending }] of [...found.entries()].slice(kept.length)) {
      const open = () => app.act("open_run", { study: app.screen.experiments.study.number, run });
      const about = { title: ending, "aria-label": `Failure ${place + 1}`, "data-run": run };
      list.append(button(String(place + 1), open, { kind: "quiet", ...about }));
    }
    show(list, found.length);
  }

  const element = h(
    "div.found",
    { role: "group", "aria-label": name },
    conclusion,
    h("div", h("b", `${name}. `), what),
    bars,
    failures,
    notes,
  );
  return {
    element,
    update(result) {
      setText(what, result.what);
      fill(bars, scale(result.bars));
      setText(conclusion, (SIGNS[result.outcome] ?? "") + (result.conclusion ?? ""));
      setAttribute(conclusion, "data-outcome", result.outcome ?? "");
      for (const each of result.bars) offer(each, result.bars.length === 1);
      setText(notes, [...result.notes, spent(result)].join(" ").trim());
    },
  };
}

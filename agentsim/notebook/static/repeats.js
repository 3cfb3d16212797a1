// A repeat on its way to the abort, and the policy that decides it.

import { button, checkbox, fill, h, setText, show } from "./dom.js";

const MOST_PIPS = 24;

/** One pip for each call up to the abort: those that run, those that are warned, and the last. */
function meter(threshold, abort, reached) {
  if (abort > MOST_PIPS) return null;
  const pips = Array.from({ length: abort }, (_, index) => {
    const number = index + 1;
    const level = number === abort ? "abort" : number >= threshold ? "warn" : "run";
    return h(
      "span.pip",
      { "data-level": level, "data-reached": number <= reached },
      String(number),
    );
  });
  return h("span.meter", { "aria-hidden": "true" }, pips);
}

export function repeatNotice(app, notice) {
  const { text, level, count, first, blocks, blocks_next, threshold, abort } = notice;
  const stopped = blocks && level === "abort";
  const progress = abort && count <= abort ? `Repeat ${count} of ${abort}` : "Repeat";
  const consequence = blocks
    ? `The guard answers before any mock, so a mock cannot help now${
        abort && !stopped ? `, and call ${abort} ends the turn` : ""
      }. Go back to the first call, then choose one under Mocks.`
    : `That call was reported, and not blocked.${blocks_next ? " The next one will be." : ""}`;
  return h(
    "div.repeat",
    { role: "group", "aria-label": "Repeat", "data-level": level },
    h(
      "div.actions",
      h("b", `↻ ${progress}${stopped ? ": the turn ends" : ""}`),
      abort && meter(threshold, abort, count),
      h("span.facts"),
      button(`Go back to the first call (step ${first})`, () => app.act("go_to", { at: first })),
    ),
    h("div", `${text} ${consequence}`),
  );
}

function loopsLine(app, { count, text, first }) {
  return h(
    "div.repeat",
    { role: "group", "aria-label": "Loops", "data-level": "notice" },
    h(
      "div.actions",
      h("b", `↻ ${count === 1 ? "1 loop" : `${count} loops`} in this run`),
      h("span.content", { title: text }, `From step ${first}: ${text}`),
      button("Show repeats", () => app.showOnly("repeats")),
    ),
  );
}

export function repeatStrip(app) {
  const element = h("div.strip", { hidden: true });
  return {
    element,
    draw({ repeat, loops }, old) {
      if (repeat === old.repeat && loops === old.loops) return;
      fill(element, repeat ? repeatNotice(app, repeat) : loops && loopsLine(app, loops));
      show(element, repeat || loops);
    },
  };
}

export function guard(app) {
  const set = (dial) => (value) => app.act("set_policy", { dial, value });
  const on = checkbox("Look for repeats", set("on"));
  const enforce = checkbox("Block them", set("enforce"));
  const outcome = h("div.actions");

  function slider(label, dial, min) {
    const input = h("input", {
      type: "range",
      min,
      max: 12,
      "aria-label": label,
      oninput: explain,
    });
    input.addEventListener("change", () => set(dial)(input.valueAsNumber));
    const number = h("b");
    return { input, number, element: h("label.slider", h("span", label), input, number) };
  }
  const sliders = {
    threshold: slider("First warning at call", "threshold", 2),
    soft_warnings: slider("Warnings before the abort", "soft_warnings", 0),
  };

  function explain() {
    for (const { input, number } of Object.values(sliders)) setText(number, input.value);
    const threshold = sliders.threshold.input.valueAsNumber;
    const abort = threshold + sliders.soft_warnings.input.valueAsNumber;
    if (!on.input.checked) return fill(outcome, "Identical calls run without limit.");
    const text = enforce.input.checked
      ? `From call ${threshold}, identical calls in a row are not run. Call ${abort} ends the turn.`
      : `From call ${threshold}, identical calls in a row are reported, and still run.`;
    fill(outcome, meter(threshold, abort, abort), text);
  }

  return {
    element: h(
      "div.guard",
      h(
        "div.actions",
        on.element,
        enforce.element,
        h("span.muted", "A change holds from the next call that the model asks for."),
      ),
      Object.values(sliders).map(({ element }) => element),
      outcome,
    ),
    draw({ policy }, old) {
      if (policy === old.policy) return;
      on.input.checked = policy.on;
      enforce.input.checked = policy.enforce;
      enforce.input.disabled = !policy.on;
      for (const [dial, { input }] of Object.entries(sliders)) {
        input.disabled = !policy.on;
        if (policy[dial] === old.policy?.[dial]) continue;
        input.max = Math.max(12, policy[dial]);
        input.value = policy[dial];
      }
      explain();
    },
  };
}

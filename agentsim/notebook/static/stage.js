// One stage of the experiments: what it will do and spend, its button, and its result under that.

import { button, checkbox, count, enable, fill, h, setAttribute, setText, show } from "./dom.js";
import { problem } from "./tabs.js";

const MOST_CALLS = 100_000;
const USUAL_RUNS = 50;

export function stageFrame(number, title, ...body) {
  const badge = h("span.number", { "aria-hidden": "true" }, String(number));
  const element = h(
    "div.stage",
    { role: "group", "aria-label": title },
    h("b.question", badge, title),
    body,
  );
  return { element, setDone: (isDone) => setAttribute(element, "data-done", Boolean(isDone)) };
}

function numberBox(label, value, max, oninput) {
  const input = h("input", { type: "number", min: 1, max, value, "aria-label": label, oninput });
  const read = () => {
    if (input.value && input.validity.valid) return input.valueAsNumber;
    throw new Error(`${label}: give a whole number from 1 to ${max.toLocaleString("en")}.`);
  };
  return { input, read, element: h("label.check", label, input) };
}

/** Say what `runs` runs would spend, if each is like the studied one. */
export function spending(runs, { calls, cost }) {
  const price = cost ? `, or $${Number((runs * cost).toPrecision(2))} at list prices` : "";
  return calls ? `about ${count(runs * calls, "model call")}${price}` : "an unknown amount";
}

/**
 * The part of a stage that starts an experiment. `plan(runs)` returns its sentence and the model
 * calls that it expects, or a sentence alone if it cannot start. `start(limits)` sends it.
 */
export function starter(app, { stage, verb, hasRuns = false, plan, start, results }) {
  const sentence = h("div", { role: "note", "aria-label": "What it will do" });
  let [isBudgetTheirs, canStart] = [false, false];
  const budget = numberBox("Most model calls", "", MOST_CALLS, () => (isBudgetTheirs = true));
  const runs = numberBox("Runs", USUAL_RUNS, 1000, explain);
  const real = checkbox("Real tools may run", () => {});
  const go = button(verb, () => attempt(start), { kind: "main" });
  const stop = button("Stop", () => app.act("stop_experiment"), {
    "aria-label": "Stop the experiment",
  });
  const progress = h("span", { role: "status", "aria-label": "Progress" });
  const running = h("div.actions", h("span.tag.working", "running"), progress, stop);
  const controls = h("div.actions", go, hasRuns && runs.element, budget.element, real.element);
  const refusal = h("div");

  function explain() {
    const { text, calls } = plan(runs.input.valueAsNumber || 0);
    canStart = calls !== undefined;
    setText(sentence, text);
    // Three times the estimate leaves room for runs that go another way.
    if (canStart && !isBudgetTheirs) budget.input.value = Math.min(MOST_CALLS, 3 * calls || 1000);
    show(controls, canStart);
    enable(go, !app.screen.experiments.running);
  }

  async function attempt(send) {
    fill(refusal);
    try {
      const limits = { budget: budget.read(), allow_real: real.input.checked };
      await send(hasRuns ? { ...limits, runs: runs.read() } : limits);
    } catch (error) {
      fill(refusal, problem(error));
    }
    // Someone who has scrolled away is reading something else.
    if (isInSight(controls)) (refusal.firstChild ?? results()).scrollIntoView({ block: "nearest" });
  }

  return {
    element: [sentence, controls, running, refusal],
    attempt,
    explain,
    draw({ running: now, asks_for_real, study }, old) {
      const isHere = now?.stage === stage && now.study === study?.number;
      if (!isHere && document.activeElement === stop) go.focus({ preventScroll: true });
      const hasBegun = isHere && running.hidden;
      show(running, isHere);
      if (hasBegun && isInSight(controls)) running.scrollIntoView({ block: "nearest" });
      setText(progress, isHere ? now.text : "");
      show(real.element, asks_for_real);
      if (study?.number !== old?.study?.number) fill(refusal);
      explain();
    },
  };
}

function isInSight(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const frame = element.closest(".as-stages").getBoundingClientRect();
  return height > 0 && bottom > Math.max(0, frame.top) && top < Math.min(innerHeight, frame.bottom);
}

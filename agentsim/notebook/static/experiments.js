// Why, What if and Trials: what counts as a success, what each will spend, and what they found.

import {
  button,
  checkbox,
  count,
  enable,
  fill,
  h,
  keyedList,
  select,
  setOptions,
  setText,
  show,
} from "./dom.js";
import { formSlot } from "./forms.js";
import { whatIf } from "./what-if.js";

const FORMS = [
  ["called", "A tool was called"],
  ["not_called", "A tool was not called"],
  ["reply", "The reply contains"],
];
const USUAL_FORKS = 40;
const percent = (rate) => `${Math.round(rate * 100)}%`;

/** A rate as a dot on its 95% interval. */
function interval({ rate, low, high }) {
  const [span, dot] = [h("span.span"), h("span.dot")];
  span.style.left = percent(low);
  span.style.right = percent(1 - high);
  dot.style.left = percent(rate);
  return h("span.interval", { "aria-hidden": "true" }, span, dot);
}

const inWords = (passed, runs, { rate, low, high }) =>
  `${passed} of ${runs}: ${percent(rate)}, from ${percent(low)} to ${percent(high)}`;

function successForm() {
  const kind = select("Success when", FORMS, arrange);
  const tool = select("Which tool", [], () => {});
  const words = h("input", { type: "text", "aria-label": "Which words" });
  function arrange() {
    show(tool, kind.value.endsWith("called"));
    show(words, kind.value === "reply");
  }
  return {
    element: h("div.actions", h("span.muted", "Success:"), kind, tool, words),
    read: () => ({ check: kind.value, text: tool.hidden ? words.value : tool.value }),
    draw({ experiments: { check }, tools }, old) {
      if (tools !== old.tools) {
        setOptions(
          tool,
          Object.values(tools).map(({ key }) => [key, key]),
        );
      }
      if (old.experiments && check === old.experiments.check) return;
      setOptions(kind, check ? [["code", check], ...FORMS] : FORMS);
      if (check) kind.value = "code";
      arrange();
    },
  };
}

function numberBox(label, value, max, oninput) {
  const input = h("input", { type: "number", min: 1, max, value, "aria-label": label, oninput });
  const read = () => {
    if (input.value && input.validity.valid) return input.valueAsNumber;
    throw new Error(`${label}: give a whole number from 1 to ${max.toLocaleString("en")}.`);
  };
  return { input, read, element: h("label.check", label, input) };
}

async function confirm(app, slot, success, kind) {
  const { at, calls, each, asks } = await app.ask("estimate", { kind });
  const ample = (forks) => Math.min(100_000, forks * Math.max(10, 3 * calls));
  const [isWhy, spending] = [kind === "why", h("div", { role: "note", "aria-label": "Spending" })];
  let isBudgetTheirs = false;
  const budget = numberBox("Most model calls", "", 100_000, () => (isBudgetTheirs = true));
  const forks = numberBox("Forks", USUAL_FORKS, 1000, explain);
  const real = checkbox("Real tools may run, in every fork", () => {});
  function explain() {
    const number = isWhy ? 80 : forks.input.valueAsNumber || 0;
    if (!isBudgetTheirs) budget.input.value = ample(number);
    const many = isWhy
      ? "It forks this run at chosen steps, often about 80 times and at most 240."
      : `It plays ${count(number, "fork")} from step ${at}.`;
    const total = calls ? ` That is about ${count(number * calls, "model call")} in all.` : "";
    setText(spending, `${many} ${each}${total}`);
  }
  explain();
  slot.open({
    label: isWhy ? "Why" : "Trials",
    fields: [
      spending,
      h("div.actions", !isWhy && forks.element, budget.element, asks && real.element),
    ],
    verb: "Start",
    submit() {
      const given = { ...success.read(), budget: budget.read(), allow_real: real.input.checked };
      app.act(kind, isWhy ? given : { ...given, forks: forks.read() });
    },
  });
}

function batchLine(app, number) {
  const [line, failures] = [h("div.batch"), h("div.actions")];
  return {
    element: h("div.found", { role: "group", "aria-label": `Trials ${number}` }, line, failures),
    update(batch) {
      const { label, at, passed, counted, wanted, spent, against, ending, uncounted } = batch;
      const tally = spent === undefined ? `${counted} of ${wanted} have ended.` : "";
      const cost = spent !== undefined && `It took ${count(spent, "model call")}.`;
      fill(
        line,
        h("span", h("b", `Trials ${number}`), ` · forked at step ${at} · ${label}`),
        counted > 0 && [interval(batch), h("b", inWords(passed, counted, batch))],
        h("span.notes", [against, ending, uncounted, tally, cost].filter(Boolean).join(" ")),
      );
      // Only added to, so that a click on one is not lost to the next result.
      for (let index = failures.childElementCount; index < batch.failures.length; index++) {
        const open = () => app.act("open_failure", { batch: number, index });
        const title = batch.failures[index];
        failures.append(button(`Failure ${index + 1}`, open, { kind: "quiet", title }));
      }
    },
  };
}

function finding(app, { text, step, forks, spent, tried }) {
  const line = (row) =>
    h(
      "div.batch",
      h("span", `Forked before step ${row.step}`),
      interval(row),
      h("span", inWords(row.successes, row.runs, row)),
    );
  return h(
    "div.found",
    { role: "group", "aria-label": "Cause" },
    h("div", text, ` It took ${count(forks, "fork")} and ${count(spent, "model call")}.`),
    step &&
      h(
        "div.actions",
        button(`Go to step ${step}`, () => app.act("go_to_cause")),
        button("Open a fork that went right", () => app.act("open_contrast")),
      ),
    h("details", h("summary", "Success by step"), tried.map(line)),
  );
}

export function experiments(app) {
  const [slot, success] = [formSlot(app), successForm()];
  const asks = (kind) => () => app.attempt(() => confirm(app, slot, success, kind));
  const starters = [
    button("Why", asks("why"), { title: "Find the step that made this run fail" }),
    button("What if", () => app.attempt(() => whatIf(app, slot)), {
      title: "Fork with other instructions or another model",
    }),
    button("Trials", asks("trials"), { title: "Fork many times, and count the successes" }),
  ];
  const progress = h("span", { role: "status", "aria-label": "Progress" });
  const running = h(
    "div.actions",
    h("span.tag.working", "running"),
    progress,
    button("Stop the experiment", () => app.act("stop_experiment")),
  );
  const [cause, list] = [h("div"), h("div.batches")];
  const update = keyedList(list, (_, number) => batchLine(app, Number(number)));
  return {
    element: h(
      "div.experiments",
      h("div.actions", starters, success.element),
      slot.element,
      running,
      list,
      cause,
    ),
    draw(screen, old) {
      success.draw(screen, old);
      if (screen.experiments === old.experiments) return;
      const { running: now, why, batches } = screen.experiments;
      show(running, now);
      if (now) {
        setText(
          progress,
          [`${now.name}: ${count(now.forks, "fork")}`, now.note].filter(Boolean).join(", "),
        );
      }
      for (const starter of [starters[0], starters[2]]) enable(starter, !now);
      if (why !== old.experiments?.why) fill(cause, why && finding(app, why));
      update(batches);
    },
  };
}

// The way from a failure to a measured fix, in five stages, beside the timeline.

import { button, count, fill, h, keyedList, select, setOptions, setText, show } from "./dom.js";
import { measurement } from "./measurement.js";
import { spending, stageFrame, starter } from "./stage.js";
import { changeStage } from "./stage-change.js";
import { checkStage } from "./stage-check.js";
import { whyStage } from "./stage-why.js";
import { problem, refresher } from "./tabs.js";

function rateStage(app, path) {
  const result = measurement(app, "The rate");
  const start = starter(app, {
    stage: "rate",
    verb: "Measure",
    hasRuns: true,
    start: (limits) => app.ask("measure", { study: path.study.number, ...limits }),
    results: () => result.element,
    plan(runs) {
      if (path.waitsFor) return { text: `This counts the failures in new runs. ${path.waitsFor}` };
      return {
        text:
          `This makes ${count(runs, "new run")} from step 1, with the same messages, and checks ` +
          `each. It spends ${spending(runs, path.outline)}.`,
        calls: runs * path.outline.calls,
      };
    },
  });
  const frame = stageFrame(2, "How often does it fail?", start.element, result.element);
  return {
    element: frame.element,
    draw(now, old) {
      const rate = now.study?.rate;
      start.draw(now, old);
      if (rate && rate !== old?.study?.rate) result.update(rate);
      show(result.element, rate);
      frame.setDone(rate?.conclusion);
    },
  };
}

function holdStage(app, path, readChange) {
  const list = h("div.tests");
  const update = keyedList(list, (_, number) => measurement(app, `Test ${number}`));
  const start = starter(app, {
    stage: "test",
    verb: "Test the change",
    hasRuns: true,
    start: (limits) => app.ask("measure_edit", { form: readChange(), ...limits }),
    results: () => list.lastChild ?? list,
    plan(runs) {
      const change = !path.waitsFor && readChange();
      const each = change && path.outline.steps.find(({ step }) => step === change.step);
      if (!each)
        return {
          text: "This compares new runs with and without your change, once you have made one.",
        };
      return {
        text:
          `This makes ${count(runs, "new run")} from step ${change.step} with the change, and as ` +
          `many without it. It spends ${spending(2 * runs, each)}.`,
        calls: 2 * runs * each.calls,
      };
    },
  });
  const frame = stageFrame(5, "Does it hold?", start.element, list);
  return {
    element: frame.element,
    explain: start.explain,
    draw(now, old) {
      start.draw(now, old);
      if (now.study?.number !== old?.study?.number) update({});
      update(now.study?.tests);
      frame.setDone(Object.values(now.study?.tests ?? {}).some((test) => test.conclusion));
    },
  };
}

/** Says which run the stages are about, above all when the timeline has another. */
function subject(app) {
  const name = h("span.facts");
  const back = button("Show that run", () =>
    app.act("show_study", { study: app.screen.experiments.study.number }),
  );
  const take = button("Use the timeline's run", () => app.act("study_this_run"));
  const element = h(
    "div.warning.actions",
    { role: "note", "aria-label": "Another run", "data-level": "notice" },
    name,
    back,
    take,
  );
  return {
    element,
    draw({ study, is_shown }) {
      show(element, study && !is_shown);
      if (study) setText(name, `The timeline has another run. The stages are about ${study.name}.`);
    },
  };
}

export function experiments(app) {
  let outline = null;
  // What the stages share. The outline is the kernel's list of the studied run's steps.
  const path = {
    get study() {
      return app.screen.experiments.study;
    },
    get outline() {
      return outline?.study === path.study?.number ? outline : null;
    },
    get waitsFor() {
      const { refusal, check } = app.screen.experiments;
      if (refusal) return "It needs an agent.";
      if (!check) return "Choose a check first.";
      if (!path.study) return "Run the agent to its end first.";
      return path.outline ? "" : "One moment.";
    },
  };
  const about = subject(app);
  const check = checkStage(app);
  const hold = holdStage(app, path, () => change.read());
  const change = changeStage(app, path, hold.explain);
  const [rate, why] = [rateStage(app, path), whyStage(app, path)];
  const others = select("Results of other runs", [], () => {});
  const open = button("Open", () => app.act("show_study", { study: Number(others.value) }), {
    "aria-label": "Open those results",
  });
  const picker = h("span.actions", others, open);
  const fault = h("div");
  const element = h(
    "div.pane.path",
    { role: "region", "aria-label": "Experiments", hidden: true },
    h("div.bar", h("span.heading", "Experiments"), picker),
    about.element,
    h(
      "div.stages",
      fault,
      [check, rate, why, change, hold].map((stage) => stage.element),
    ),
  );

  const readOutline = refresher(
    async (study) => study && { study, ...(await app.ask("read_outline", { study })) },
    (answer) => {
      outline = answer;
      fill(fault);
      draw(app.screen);
    },
    (error) => fill(fault, problem(error)),
  );

  let old = {}; // Nothing is drawn while it is closed, so this may be older than the last screen.
  function draw(screen) {
    if (element.hidden) return;
    const [now, before] = [screen.experiments, old];
    old = screen;
    readOutline(now.study?.number, now.study?.marked);
    about.draw(now);
    check.draw(screen, before);
    change.draw(screen, before);
    for (const stage of [rate, why, hold]) stage.draw(now, before.experiments);
    if (now.others !== before.experiments?.others) {
      setOptions(
        others,
        now.others.map(([number, name]) => [number, `Results for ${name}`]),
      );
      show(picker, now.others.length);
    }
  }

  return {
    element,
    draw,
    /** Make `step` of the run in the timeline the one to change. */
    async changeAt(step) {
      const { study, is_shown } = app.screen.experiments;
      if (!(study && is_shown) && !(await app.act("study_this_run"))) return;
      change.startAt(step);
      draw(app.screen);
    },
  };
}

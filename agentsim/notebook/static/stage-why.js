// "Why?": the step at which the run went wrong, and the words behind a call.

import { button, enable, fill, h, select, setOptions, show } from "./dom.js";
import { scale, spent } from "./measurement.js";
import { spending, stageFrame, starter } from "./stage.js";

const [USUAL_FORKS, MOST_FORKS, USUAL_QUESTIONS] = [80, 240, 100];

export const withMarks = (parts) => parts.map((part, at) => (at % 2 ? h("mark", part) : part));

export function whyStage(app, path) {
  const [step, words] = [h("div"), h("div")];
  const send = (call) => async (limits) => {
    await app.ask("why", { study: path.study.number, call, ...limits });
    if (path.study?.marked) app.showStep(path.study.marked);
  };
  const suspect = select("Call to ask about", [], () => {});
  const again = button("Find the words", () => start.attempt(send(Number(suspect.value))));
  const another = h(
    "div.actions",
    h("span", "Which call is the mistake?"),
    suspect,
    again,
    h("span.muted", `That asks the model about ${USUAL_QUESTIONS} times, and acts on no reply.`),
  );
  const results = h("div.results", step, words);
  const start = starter(app, {
    stage: "why",
    verb: "Find out why",
    start: send(null),
    results: () => results,
    plan() {
      if (path.waitsFor) return { text: "This finds the step and the words behind a failure." };
      if (path.study.passes !== false) {
        const state = path.study.passes ? "passes" : "is not known to fail";
        return { text: `This run ${state}. To explain a failure, press Measure and open one.` };
      }
      return {
        text:
          `This plays the run again from chosen steps, usually ${USUAL_FORKS} times and at most ` +
          `${MOST_FORKS}, to find where it goes wrong: ${spending(USUAL_FORKS, path.outline)}. ` +
          `If it fails every time, about ${USUAL_QUESTIONS} more calls find the words behind that.`,
        calls: USUAL_FORKS * path.outline.calls + USUAL_QUESTIONS,
      };
    },
  });
  const frame = stageFrame(3, "Why?", start.element, results, another);

  const showButton = (at) =>
    button(`Show step ${at}`, async () => {
      if (await app.act("show_study", { study: path.study.number })) app.showStep(at, true);
    });

  function stepFinding(found) {
    const open = () => app.act("open_run", { study: path.study.number, run: found.contrast.run });
    return h(
      "div.found",
      { role: "group", "aria-label": "The step" },
      h(found.step ? "div.conclusion" : "div", { role: "status" }, found.text),
      found.step &&
        h("div.actions", showButton(found.step), button("Open a run that went right", open)),
      h(
        "details",
        h("summary.muted", `The runs from each step. ${spent(found)}`),
        scale(found.bars),
      ),
    );
  }

  function wordsFinding(found) {
    const passage = ({ where, parts, from }) =>
      h(
        "div.value",
        h("b", `In ${where}${from ? `, from step ${from}` : ""}:`),
        h("div.json", withMarks(parts)),
      );
    return h(
      "div.found",
      { role: "group", "aria-label": "The words" },
      h("div.conclusion", { role: "status" }, found.about),
      found.passages.map(passage),
      h("div", found.instead),
      h("div.muted", `${found.text} ${spent(found)}`),
      found.passages.length > 0 && h("div.actions", showButton(found.step)),
    );
  }

  let offered;
  return {
    element: frame.element,
    draw(now, old) {
      const [study, before] = [now.study, old?.study];
      start.draw(now, old);
      if (study?.step !== before?.step) fill(step, study?.step && stepFinding(study.step));
      if (study?.words !== before?.words) fill(words, study?.words && wordsFinding(study.words));
      if (path.outline && path.outline !== offered) {
        offered = path.outline;
        setOptions(
          suspect,
          offered.suspects.map(([at, what]) => [at, `Step ${at}: ${what}`]),
        );
        suspect.value = study.words?.call ?? offered.suspect;
      }
      show(another, study?.step && path.outline?.suspects.length);
      enable(again, !now.running);
      frame.setDone(study?.step || study?.words);
    },
  };
}

// "Is this run right?": what makes a run right, and whether the studied one is.

import { button, fill, h, select, setAttribute, setOptions, setText, show } from "./dom.js";
import { stageFrame } from "./stage.js";
import { problem } from "./tabs.js";

const FORMS = [
  ["called", "It calls the tool…"],
  ["not_called", "It does not call the tool…"],
  ["reply", "Its last reply contains…"],
  ["ends", "It ends with no error and no loop"],
];
export const VERDICTS = {
  true: ["✔", "passes its check", "pass"],
  false: ["✖", "fails its check", "fail"],
  undefined: ["?", "could not be checked", "unknown"],
};

export function checkStage(app) {
  const kind = select("A run is right if", [], choose);
  const tool = select("Which tool", [], choose);
  const words = h("input", { type: "text", "aria-label": "Which words", onchange: choose });
  // JupyterLab keeps Enter from making a change.
  words.addEventListener("keydown", ({ key }) => key === "Enter" && choose());
  const use = button("Use these words", choose);
  const verdict = h("div.conclusion", { role: "status", "aria-label": "Verdict" });
  const [about, refusal] = [h("div.muted"), h("div")];
  const take = button("Use the run as it stands", () => app.act("study_this_run"));
  const frame = stageFrame(
    1,
    "Is this run right?",
    h("div.actions", h("span", "A run is right if:"), kind, tool, words, use),
    refusal,
    verdict,
    about,
    h("div", take),
  );

  function arrange() {
    show(tool, kind.value.endsWith("called"));
    for (const each of [words, use]) show(each, kind.value === "reply");
  }

  async function choose() {
    arrange();
    fill(refusal);
    const text = tool.hidden ? words.value : tool.value;
    const needsText = !(tool.hidden && words.hidden);
    if (!kind.value || (needsText && !text.trim())) return;
    await app
      .ask("choose_check", { kind: kind.value, text })
      .catch((error) => fill(refusal, problem(error)));
  }

  function drawForm({ check, own_check }) {
    const first = own_check ? [["code", own_check]] : check ? [] : [["", "Choose a check…"]];
    setOptions(kind, [...first, ...FORMS]);
    kind.value = check?.kind ?? "";
    if (check?.kind === "reply") words.value = check.text;
    else if (check?.text) tool.value = check.text;
    arrange();
  }

  return {
    element: frame.element,
    draw(screen, old) {
      const { check, own_check, study, refusal: noAgent } = screen.experiments;
      if (screen.tools !== old.tools) {
        const names = Object.values(screen.tools).map(({ key }) => [key, key]);
        setOptions(tool, [["", "Choose a tool…"], ...names]);
      }
      const before = old.experiments;
      if (!before || check !== before.check || own_check !== before.own_check)
        drawForm(screen.experiments);
      const judged = check && (study ?? screen.experiments.verdict);
      const [sign, says, outcome] = VERDICTS[String(judged?.passes)];
      setText(verdict, judged ? `${sign} This run ${says}.` : "");
      setAttribute(verdict, "data-outcome", outcome);
      const next = check
        ? "Press Run. When the run ends, it is put to this check, with no call of the agent's model."
        : "Choose a check. Each run is put to it when it ends, with no call of the agent's model.";
      const which = study && `The stages work on a copy of the run of ${study.name}.`;
      const facts = [judged ? judged.note : next, which, ...(study?.conditions ?? []), noAgent];
      setText(about, facts.filter(Boolean).join(" "));
      show(take.parentNode, !study && !noAgent && screen.status.name === "paused");
      frame.setDone(judged && judged.passes !== undefined);
    },
  };
}

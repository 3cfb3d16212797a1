// The status, whose run this is, and its files.

import { button, enable, fill, h, setAttribute, setText, show } from "./dom.js";
import { download, upload } from "./files.js";
import { VERDICTS } from "./stage-check.js";

const SIGNS = {
  idle: "○",
  paused: "‖",
  running: "●",
  playing: "▶",
  aborted: "⊘",
  failed: "✖",
  diverged: "≠",
  closed: "■",
};
const SLOW = 1000; // ms
const BUSY = "A cell that is running holds clicks back until it ends or is interrupted.";
const NEXT = {
  failed: "Step tries the call again.",
  diverged: "A recorded model cannot react to that. Go back to follow the recording again.",
};

export function header(app) {
  const status = h("span.status", { role: "status", "aria-label": "Status" });
  const title = h("span.title");
  const waiting = h("span.muted.waiting", { hidden: true, title: BUSY }, "waiting for the kernel…");
  const slow = new Map();
  const moving = () =>
    ["running", "playing"].includes(app.screen.status.name) ||
    app.screen.status.catching_up ||
    app.screen.experiments.running;
  const drawWaiting = () =>
    show(
      waiting,
      [...slow.values()].some((movesRun) => !(movesRun && moving())),
    );
  const [opened, changes] = [h("span.opened"), h("span.opened")];
  const behind = h("span.muted.waiting", { hidden: true }, "catching up…");
  const reason = h("div.reason", { role: "note", "aria-label": "Reason", hidden: true });
  const chooser = h("input", { type: "file", hidden: true, "aria-label": "Transcript file" });
  chooser.addEventListener("change", async () => {
    if (chooser.files.length) await upload(app, chooser.files[0]);
    chooser.value = "";
  });
  const save = button("Download run", () => download(app, "download_run"), { kind: "quiet" });
  const page = button("Download HTML", () => download(app, "download_page"), {
    kind: "quiet",
    title: "The run and its experiments, as one page that anyone can open",
  });
  const verdict = h("span.verdict", { role: "status", "aria-label": "Check", hidden: true });
  const toggle = button("Experiments", () => app.toggleExperiments(), {
    "aria-pressed": "false",
    title: "From a failure to a measured fix, in five stages",
  });
  const open = button("Open transcript", () => chooser.click(), { kind: "quiet" });

  function drawOpened({ name, run, runs }) {
    // Counted from 0, as in the list that load_all gives.
    const number = h("input", { type: "number", min: 0, max: runs - 1, value: run });
    const pick = async () => {
      if (number.value && number.validity.valid)
        return app.ask("pick_run", { index: +number.value });
      throw new Error(`A run is a whole number from 0 to ${runs - 1}.`);
    };
    number.addEventListener("change", () => app.attempt(pick));
    // JupyterLab keeps Enter from making a change.
    number.addEventListener("keydown", ({ key }) => key === "Enter" && app.keepFocus());
    fill(
      opened,
      h("span.file", { title: name }, name),
      runs > 1 && h("label", "Run ", number, ` of 0 to ${runs - 1}`),
      button("Close transcript", () => app.act("close_transcript"), { kind: "quiet" }),
    );
  }

  return {
    element: h(
      "div.header",
      status,
      title,
      toggle,
      verdict,
      changes,
      opened,
      waiting,
      behind,
      h("span.files", open, save, page, chooser),
    ),
    reason,
    drawToggle: (isOpen) => setAttribute(toggle, "aria-pressed", isOpen),
    /** Says so while `work` takes long with nothing to show for it: a cell may hold the kernel. */
    async during(work, movesRun) {
      const timer = setTimeout(() => {
        slow.set(work, movesRun);
        drawWaiting();
      }, SLOW);
      try {
        return await work;
      } finally {
        clearTimeout(timer);
        slow.delete(work);
        drawWaiting();
      }
    },
    draw(screen, old) {
      const { name, reason: why } = screen.status;
      setText(status, name);
      setAttribute(status, "data-status", name);
      setAttribute(status, "data-sign", SIGNS[name]);
      for (const each of [save, page]) enable(each, screen.events > 0);
      const { check, verdict: judged } = screen.experiments;
      show(verdict, check && judged);
      if (check && judged) {
        const [sign, says, outcome] = VERDICTS[judged.passes];
        setText(verdict, `${sign} ${says}`);
        setAttribute(verdict, "data-outcome", outcome);
        setAttribute(verdict, "title", `${check.says} ${judged.note}`);
      }
      drawWaiting();
      const advice = why && (name !== "failed" || screen.status.can_step) && NEXT[name];
      const note = [why, advice, screen.opened?.note, screen.redefined].filter(Boolean).join("\n");
      setText(reason, note);
      setAttribute(reason, "data-status", name);
      show(reason, note);
      show(behind, screen.status.catching_up);
      if (screen.changes !== old.changes) {
        fill(
          changes,
          screen.changes.map((text) => h("span.tag", { "data-by": "mock" }, text)),
        );
      }
      if (screen.title !== old.title || screen.opened !== old.opened) {
        const { agent, cell } = screen.title;
        fill(title, h("b", agent), cell && !screen.opened && h("span.muted", ` · cell ${cell}`));
        if (screen.opened) drawOpened(screen.opened);
        else fill(opened);
      }
    },
  };
}

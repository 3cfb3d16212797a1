// The selected row in full, or what a model saw.

import { button, fill, h } from "./dom.js";
import { download } from "./files.js";
import { formSlot, textBox } from "./forms.js";
import { repeatNotice } from "./repeats.js";
import { bothRequests, chatView, cutNotice } from "./request.js";
import { problem, refresher } from "./tabs.js";
import { fold, tree } from "./tree.js";
import { whatIf } from "./what-if.js";

export function details(app) {
  const element = h("div.details");
  const slot = formSlot(app);
  let target = null;

  async function editMessage(row) {
    const box = textBox("Edited message", await app.ask("read_message", { row }));
    const submit = () => app.ask("fork", { row, message: box.value });
    slot.open({ label: "Edit the message", fields: box, verb: "Fork with this message", submit });
  }

  const whatIfButton = (step) =>
    button("What if", () => app.attempt(() => whatIf(app, slot, step)), {
      title: `Go back to step ${step}, with other instructions or another model`,
    });

  function drawRow(found) {
    const { row, more } = target;
    const { step, sign, label, tool } = found.row;
    const toMock = async () => (await app.act("mock_from_row", { row })) && app.openTab("Mocks");
    const save = () => download(app, "download_row", { row });
    const section = ([title, node]) =>
      h(
        "div.value",
        { role: "group", "aria-label": title },
        h("div.heading", title),
        h("div.json", tree(node)),
      );
    target.awaitsOutput = found.awaits_output;
    fill(
      element,
      h(
        "div.actions",
        h("b", `Step ${step}  ${sign} ${label}  ${tool ?? ""}`),
        h("span.muted.facts", found.facts.join(" · ")),
        !app.readOnly && [
          found.mockable &&
            button("Use as mock", toMock, { title: "Answer later calls with this" }),
          found.is_user && button("Edit and fork", () => app.attempt(() => editMessage(row))),
          found.model_step && !found.is_user && whatIfButton(found.model_step),
          button("Fork here", () => app.act("fork", { row, message: null }), {
            title: `Go back to just before step ${step}. This run is kept as a branch`,
          }),
        ],
      ),
      slot.element,
      found.repeat && repeatNotice(app, found.repeat),
      found.cut && cutNotice(app, more, () => choose({ row, more: true }), save),
      h("div.values", found.values.map(section), (found.files ?? []).map(fileChange)),
      found.debuggable &&
        app.hasCells &&
        h("div.muted", "To open it in the debugger, run ", h("span.data", `sim.debug(${step})`)),
      found.stale && bothRequests(app, found.model_step, found.stale),
      found.model_step &&
        !found.stale &&
        fold(
          `What the model saw at step ${found.model_step}`,
          () => chatView(app, found.model_step),
          found.is_reply,
        ),
    );
  }

  const refresh = refresher(
    (wanted) => wanted && app.ask("inspect_row", { row: wanted.row, more: wanted.more }),
    (found) => found && drawRow(found),
    (error) => fill(element, problem(error)),
  );

  function choose(wanted, ...instead) {
    target = wanted;
    slot.close();
    refresh(wanted);
    if (!wanted) fill(element, instead);
  }

  return {
    element,
    showRow: (row) => choose({ row, more: false }),
    showChat: (call) =>
      choose(
        null,
        h("div.actions", h("b.facts", `What the model sees at step ${call}`), whatIfButton(call)),
        slot.element,
        chatView(app, call),
      ),
    draw(screen, old) {
      if (screen.run !== old.run) choose(null, h("div.empty", "Select a row of the timeline."));
    },
    shown(screen) {
      if (target?.awaitsOutput) refresh(target, screen.events);
    },
  };
}

const DIFF_LINES = { "+": "div.added", "-": "div.removed", "@": "div.muted" };

/** What a script's call did to one file of its folder. */
function fileChange({ title, lines }) {
  return h(
    "div.value.file-change",
    { role: "group", "aria-label": title },
    h("div.heading", title),
    lines.length > 0 &&
      h(
        "div.json",
        { tabindex: 0 },
        lines.map((line) => h(DIFF_LINES[line[0]] ?? "div", line)),
      ),
  );
}

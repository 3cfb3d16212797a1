// The selected row in full, or what a model saw.

import { button, fill, h } from "./dom.js";
import { download } from "./files.js";
import { formSlot, textBox } from "./forms.js";
import { bringIntoView } from "./pages.js";
import { repeatNotice } from "./repeats.js";
import { bothRequests, chatView, cutNotice } from "./request.js";
import { highlight, readSearch } from "./search.js";
import { problem, refresher } from "./tabs.js";
import { fold, tree } from "./tree.js";

export function details(app) {
  const element = h("div.details");
  const slot = formSlot(app);
  const values = h("div.values");
  let [target, latest] = [null, null];

  async function editMessage(row) {
    const box = textBox("Edited message", await app.ask("read_message", { row }));
    const submit = () => app.ask("fork", { row, message: box.value });
    slot.open({ label: "Edit the message", fields: box, verb: "Fork with this message", submit });
  }

  const changeButton = (step) =>
    button("Change this step", () => app.changeAt(step), {
      title: `Edit what the model read at step ${step}, under Experiments`,
    });

  function drawValues() {
    const { pattern } = readSearch(app.screen.filter.search);
    const section = ([title, node]) =>
      h(
        "div.value",
        { role: "group", "aria-label": title },
        h("div.heading", title),
        h("div.json", tree(node, pattern)),
      );
    fill(
      values,
      latest.values.map(section),
      latest.outside && reachedOutside(latest.outside, pattern),
      (latest.files ?? []).map(fileChange),
    );
    const [match, scroller] = [values.querySelector(".as-match"), element.closest(".as-tabbody")];
    if (match && scroller) bringIntoView(scroller, match, true);
  }

  function drawRow(found) {
    const row = found.event ?? 0;
    const { step, style, sign, label, tool } = found.row;
    // The event of a model's line is its first call, which comes a step later.
    const fork = () =>
      style === "model" ? app.act("go_to", { at: step }) : app.act("fork", { row, message: null });
    const toMock = async () => (await app.act("mock_from_row", { row })) && app.openTab("Mocks");
    const save = () => download(app, "download_row", { row });
    latest = found;
    target.awaitsOutput = found.awaits_output;
    fill(
      element,
      h(
        "div.actions",
        h("b", `${step ? `Step ${step}  ` : ""}${sign} ${label}  ${tool ?? ""}`),
        h("span.muted.facts", found.facts.join(" · ")),
        !app.readOnly && [
          found.mockable &&
            button("Use as mock", toMock, { title: "Answer later calls with this" }),
          found.is_user && button("Edit and fork", () => app.attempt(() => editMessage(row))),
          found.model_step && !found.is_user && changeButton(found.model_step),
          button("Fork here", fork, {
            title: "Go back to this point. This run is kept under Branches",
          }),
        ],
      ),
      slot.element,
      found.repeat && repeatNotice(app, found.repeat),
      found.cut && cutNotice(app, target.more, () => choose({ ...target, more: true }), save),
      values,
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
    drawValues();
  }

  const refresh = refresher(
    (wanted) => wanted && app.ask(wanted.command, { ...wanted.place, more: wanted.more }),
    (found) => found && drawRow(found),
    (error) => fill(element, problem(error)),
  );

  function choose(wanted, ...instead) {
    [target, latest] = [wanted, null];
    slot.close();
    refresh(wanted);
    if (!wanted) fill(element, instead);
  }

  function showChat(call) {
    if (!app.screen.cards[call])
      return choose({ command: "inspect_step", place: { step: call }, more: false });
    choose(
      null,
      h("div.actions", h("b.facts", `What the model sees at step ${call}`), changeButton(call)),
      chatView(app, call),
    );
  }

  return {
    element,
    showRow: (row) => choose({ command: "inspect_row", place: { row }, more: false }),
    showChat,
    isEmpty: () => !target && !element.firstChild,
    draw(screen, old) {
      if (screen.run !== old.run) choose(null);
      else if (latest && screen.filter.search !== old.filter.search) drawValues();
    },
    shown(screen) {
      if (target?.awaitsOutput) refresh(target, screen.events);
    },
  };
}

function reachedOutside({ first, more }, pattern) {
  const line = ({ kind, target, where, before }) =>
    h(
      "div",
      h("b", `${kind} `),
      highlight(h("span", target), pattern),
      h("span.muted", before && " before this step", where && ` at ${where}`),
    );
  return h(
    "div.value.effects",
    { role: "group", "aria-label": "Reached outside" },
    h("div.heading", "Reached outside"),
    h(
      "div.json",
      first.map(line),
      more > 0 && h("div.cut", `and ${more.toLocaleString("en")} more`),
    ),
  );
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

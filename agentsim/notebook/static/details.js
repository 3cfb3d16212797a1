// The selected row in full, or what a model saw.

import { button, count, fill, h } from "./dom.js";
import { download } from "./files.js";
import { formSlot, textBox } from "./forms.js";
import { repeatNotice } from "./repeats.js";
import { problem, refresher } from "./tabs.js";
import { fold, tree } from "./tree.js";

function cutNotice(isLonger, showMore, save) {
  return h(
    "div.actions",
    h("span.muted", "Not all of it is shown."),
    !isLonger && button("Show more", showMore),
    button("Download all of it", save),
  );
}

function chatView(app, call) {
  const element = h("div.chat", { role: "group", "aria-label": "What the model saw" });
  async function load(more) {
    const seen = await app.ask("inspect_chat", { call, more });
    const save = () => download(app, "download_chat", { call });
    fill(
      element,
      seen.cut && cutNotice(more, () => app.attempt(() => load(true)), save),
      seen.earlier && h("div.muted", count(seen.earlier, "earlier message")),
      seen.messages.map(([role, gist, node], index) =>
        fold(
          [h("b.role", role), h("span.gist", gist)],
          () => h("div.json", tree(node)),
          index === seen.messages.length - 1,
        ),
      ),
      fold(
        `${count(seen.tools.size, "tool")} on offer`,
        () => h("div.json", tree(seen.tools)),
        false,
      ),
    );
  }
  load(false).catch((error) => fill(element, problem(error)));
  return element;
}

export function details(app) {
  const element = h("div.details");
  const slot = formSlot(app);
  let target = null;

  async function editMessage(row) {
    const box = textBox("Edited message", await app.ask("read_message", { row }));
    const submit = () => app.ask("fork", { row, message: box.value });
    slot.open({ label: "Edit the message", fields: box, verb: "Fork with this message", submit });
  }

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
        found.mockable && button("Use as mock", toMock, { title: "Answer later calls with this" }),
        found.is_user && button("Edit and fork", () => app.attempt(() => editMessage(row))),
        button("Fork here", () => app.act("fork", { row, message: null }), {
          title: `Go back to just before step ${step}. This run is kept as a branch`,
        }),
      ),
      slot.element,
      found.repeat && repeatNotice(app, found.repeat),
      found.cut && cutNotice(more, () => choose({ row, more: true }), save),
      h("div.values", found.values.map(section)),
      found.model_step &&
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
      choose(null, h("b", `What the model sees at step ${call}`), chatView(app, call)),
    draw(screen, old) {
      if (screen.run !== old.run) choose(null, h("div.empty", "Select a row of the timeline."));
    },
    shown(screen) {
      if (target?.awaitsOutput) refresh(target, screen.events);
    },
  };
}

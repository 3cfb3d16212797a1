// For each tool: real or a named mock, whose answer wins, an editor, and a breakpoint.

import { button, checkbox, enable, fill, h, keyedList, newId, select, setText } from "./dom.js";
import { formSlot, readingHint, textBox } from "./forms.js";

async function edit(app, slot, tool) {
  const start = await app.ask("read_mock", { tool });
  const name = h("input", {
    type: "text",
    value: start.name,
    maxlength: 40,
    "aria-label": "Mock name",
  });
  const kinds = [
    ["value", "returns a value"],
    ["error", "fails with an error"],
  ];
  const kind = select("Mock kind", kinds, () => hint.refresh());
  kind.value = start.is_error ? "error" : "value";
  const box = textBox("Mock result", start.text);
  const hint = readingHint(box, () => kind.value === "error");
  const remove = async () =>
    (await app.act("remove_mock", { tool, name: start.name })) && slot.close();
  slot.open({
    label: `Mock editor for ${tool}`,
    fields: [h("div.actions", name, kind, h("span.muted", "A new name adds another mock.")), box],
    extra: [start.removable && button("Delete", remove), hint.element],
    verb: "Save mock",
    submit: () =>
      app.ask("save_mock", {
        tool,
        name: name.value,
        text: box.value,
        is_error: kind.value === "error",
      }),
  });
}

function toolRow(app, { key: tool }) {
  const [group, slot] = [newId(), formSlot(app)];
  const name = h("b.toolname", tool);
  const choices = h("span.choices", { role: "radiogroup", "aria-label": `Answer for ${tool}` });
  const answer = h("span.answer");
  const editor = button("", () => app.attempt(() => edit(app, slot, tool)), { kind: "quiet" });
  let shown = {};
  // A refused click changes no screen, so the control is put back here.
  const send = async (...request) => (await app.act(...request)) || update(shown);
  const pause = checkbox("pause", (on) => send("break_before", { tool, on }), {
    "aria-label": `Pause before ${tool}`,
  });

  function choice(mock, label) {
    const onchange = () => send("choose_mock", { tool, name: mock });
    const input = h("input", { type: "radio", name: group, onchange });
    return h("label.choice", { "data-mock": mock !== null }, input, h("span", label));
  }

  function update(row) {
    if (row.options !== shown.options || row.unmocked !== shown.unmocked) {
      fill(
        choices,
        choice(null, row.unmocked),
        row.options.map((mock) => choice(mock, mock)),
      );
    }
    choices.querySelectorAll("input")[row.options.indexOf(row.chosen) + 1].checked = true;
    name.title = row.about || tool;
    answer.title = row.answer;
    fill(
      answer,
      row.mock &&
        h("span.tag", { "data-by": "mock" }, `◆ ${row.mock}${row.origin ? `, ${row.origin}` : ""}`),
      row.progress && h("span.tag", row.progress),
      h(row.mock ? "span.data" : "span.muted", row.answer),
    );
    setText(editor, row.editable ? "Edit mock" : "New mock");
    editor.setAttribute("aria-label", `${editor.textContent} for ${tool}`);
    enable(editor, !row.fixed);
    pause.input.checked = row.breaks;
    shown = row;
  }

  const cells = [name, choices, answer, editor, pause.element, slot.element];
  return { element: h("div.tool", { role: "group", "aria-label": `Tool ${tool}` }, cells), update };
}

export function mocks(app) {
  const [list, badge] = [h("div.tools"), h("span.badge", { "aria-hidden": "true" })];
  const update = keyedList(list, (row) => toolRow(app, row));
  return {
    element: list,
    badge,
    isEmpty: ({ tools }) => !tools[0],
    draw({ tools }, old) {
      if (tools === old.tools) return;
      // A row belongs to one tool, so those whose place another has taken are made anew.
      update(
        Object.fromEntries(
          Object.entries(tools).filter(([i, row]) => old.tools?.[i]?.key === row.key),
        ),
      );
      update(tools);
      setText(badge, String(Object.values(tools).filter((row) => row.mock).length || ""));
    },
  };
}

// The form that goes back to a model call, with other instructions or another model.

import { h, select, show } from "./dom.js";
import { textBox } from "./forms.js";

export async function whatIf(app, slot, step = null) {
  const { call, agent, instructions, models } = await app.ask("read_what_if", { call: step });
  const box = textBox("Instructions", instructions);
  const before = box.value; // A text box has its own line endings.
  const name = h("input", { type: "text", "aria-label": "Model name", hidden: true });
  const offered = models.map((model) => [`=${model}`, model]);
  const model = select(
    "Model",
    [["", "The same model"], ...offered, ["name", "Another, by its provider's name…"]],
    (value) => show(name, value === "name"),
  );
  slot.open({
    label: "What if",
    fields: [h("span.muted", `The instructions of ${agent}, from step ${call} on:`), box],
    extra: [model, name],
    verb: "Fork with this change",
    submit: () =>
      app.ask("what_if", {
        call,
        instructions: box.value === before ? null : box.value,
        model: (model.value === "name" ? name.value.trim() : model.value.slice(1)) || null,
      }),
  });
}

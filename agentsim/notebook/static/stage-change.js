// "Change one thing": the request of one step, to edit in place, or another model or mock.

import { button, count, enable, fill, h, select, setOptions, setText, show } from "./dom.js";
import { stageFrame } from "./stage.js";
import { withMarks } from "./stage-why.js";
import { problem, refresher } from "./tabs.js";

const BY_NAME = "name";

/** A text box over a copy of its text, as only the copy can have marks. */
function markedBox(label, marks, oninput) {
  const box = h("textarea.code", { "aria-label": label, spellcheck: "false" });
  const copy = h("div.copy", { "aria-hidden": "true" });
  const literal = marks.map((mark) => mark.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(${literal.join("|")})`);
  const drawCopy = () =>
    fill(copy, marks.length ? withMarks(box.value.split(pattern)) : box.value, "\n");
  box.addEventListener("input", () => {
    drawCopy();
    oninput(box.value);
  });
  return {
    element: h("div.editor", h("div.layers", copy, box)),
    set(text) {
      box.value = text;
      drawCopy();
    },
  };
}

export function changeStage(app, path, onChange) {
  // An edit belongs to its text, so it outlasts a change of step and of run.
  const { drafts } = app.memory;
  const keyOf = ({ where, text }) => `${where}\n${text}`;
  let [loaded, editors, summary] = [null, [], null];

  const step = select("Start at", [], () => load());
  const list = h("div.texts", { role: "group", "aria-label": "The request" });
  const model = select("Model", [], changed);
  const name = h("input", { type: "text", "aria-label": "Model name", oninput: changed });
  const mock = select("Mock", [], changed);
  const takeOut = button("Take out the marked words", () => setTexts((each) => each.without));
  const add = button("Add the suggestion", () =>
    setTexts((each) => (each.place === 0 ? `${each.text} ${offered.suggestion}`.trim() : null)),
  );
  const undo = button("Undo the change", () => {
    [model.value, mock.value] = ["", ""];
    setTexts((each) => each.text);
  });
  const watch = button("Step through it", () => app.act("step_through_edit", { form: read() }), {
    title: "Put one run with this change in the timeline, paused at that step",
  });
  const says = h("div", { role: "status", "aria-label": "The change" });
  const intro = h("div");
  const form = h(
    "div.results",
    h("div.actions", h("span", "Start at:"), step),
    list,
    h("div.actions", takeOut, add),
    h("div.actions", h("span.muted", "Or instead:"), model, name, mock),
    says,
    h("div.actions", undo, watch),
  );
  const frame = stageFrame(4, "Change one thing", intro, form);

  function editor(each, isOpen) {
    const label = each.where[0].toUpperCase() + each.where.slice(1);
    const tag = h("span.tag", { "data-by": "mock" }, "edited");
    const keep = (text) => {
      if (text === each.text) drafts.delete(keyOf(each));
      else drafts.set(keyOf(each), text);
      show(tag, text !== each.text);
    };
    const box = markedBox(label, each.marks, (text) => {
      keep(text);
      changed();
    });
    const set = (text) => {
      box.set(text);
      keep(text);
    };
    set(drafts.get(keyOf(each)) ?? each.text);
    const title = h(
      "summary",
      h("b", label),
      " ",
      tag,
      " ",
      h("span.gist.muted", each.text.slice(0, 200)),
    );
    const element = h("details.fold", { open: isOpen || !tag.hidden }, title, box.element);
    return { each, set, element };
  }

  function setTexts(textFor) {
    for (const { each, set } of editors) if (textFor(each) != null) set(textFor(each));
    changed();
  }

  const load = () => refresh(path.study.number, Number(step.value), path.study.words);
  const refresh = refresher(
    async (study, at) => ({
      study,
      step: at,
      ...(await app.ask("read_texts", { study, step: at })),
    }),
    (answer) => {
      loaded = answer;
      const marked = answer.texts.filter((each) => each.marks.length);
      const rest = answer.texts.filter((each) => !each.marks.length);
      editors = [...marked, ...rest].map((each, at) => editor(each, at < (marked.length || 1)));
      const leftOut = `${count(answer.left_out, "more text")} cannot be edited here.`;
      fill(
        list,
        editors.map(({ element }) => element),
        answer.left_out && h("div.muted", leftOut),
      );
      show(
        takeOut,
        answer.texts.some((each) => each.without != null),
      );
      changed();
    },
    (error) => fill(list, problem(error)),
  );

  /** The change as the form has it now, or null if there is none. */
  function read() {
    if (!loaded || loaded.study !== path.study?.number) return null;
    const edited = loaded.texts.filter((each) => drafts.has(keyOf(each)));
    const other = model.value === BY_NAME ? name.value.trim() : model.value.slice(1);
    if (!(edited.length || other || mock.value)) return null;
    return {
      study: loaded.study,
      step: loaded.step,
      texts: Object.fromEntries(edited.map((each) => [each.place, drafts.get(keyOf(each))])),
      model: other || null,
      mock: mock.value ? JSON.parse(mock.value) : null,
    };
  }

  const describe = refresher(
    (edit) => edit && app.ask("describe_edit", { form: edit }),
    (answer) => {
      summary = answer;
      const warning = (text) => h("div.warning", { "data-level": "notice" }, `⚠ ${text}`);
      if (!answer) fill(says, h("span.muted", "Nothing is changed yet."));
      else fill(says, h("b", answer.says), answer.warnings.map(warning));
      frame.setDone(summary);
    },
    (error) => fill(says, problem(error)),
  );

  function changed() {
    const edit = read();
    show(name, model.value === BY_NAME);
    for (const each of [undo, watch]) enable(each, Boolean(edit));
    describe(edit);
    onChange();
  }

  let [offered, start, wanted] = [null, null, null];
  function offer(outline) {
    offered = outline;
    setText(add, `Add “${outline.suggestion}”`);
    show(add, outline.suggestion);
    const label = ({ step: at, what }) =>
      `Step ${at}${at === path.study.marked ? " (marked)" : ""}: ${what}`;
    setOptions(
      step,
      outline.steps.map((each) => [each.step, label(each)]),
    );
    // The user's own choice of step stays, until there is another run or another cause.
    const place = `${path.study.number} ${outline.start}`;
    if (place !== start) step.value = outline.start;
    start = place;
    const models = outline.models.map((each) => [`=${each}`, `The model ${each}`]);
    setOptions(model, [["", "The same model"], ...models, [BY_NAME, "A model by its name…"]]);
  }

  return {
    element: frame.element,
    read,
    startAt: (at) => (wanted = at),
    draw(screen, old) {
      if (screen.tools !== old.tools) {
        const options = Object.values(screen.tools).flatMap(({ key, options }) =>
          options.map((each) => [JSON.stringify([key, each]), `Mock ${key} as ${each}`]),
        );
        const before = mock.value;
        setOptions(mock, [["", "The same tools"], ...options]);
        show(mock, options.length);
        if (mock.value !== before) changed();
      }
      const isReady = !path.waitsFor && path.outline.steps.length > 0;
      show(form, isReady);
      setText(
        intro,
        isReady
          ? "This is what the model read at that step. Edit it in place. That spends nothing, and " +
              "leaves your program as it is."
          : "Here you edit what the model read, or choose another model or a mock.",
      );
      if (!isReady) return frame.setDone(false);
      if (path.outline !== offered) offer(path.outline);
      if (path.outline.steps.some((each) => each.step === wanted)) {
        [step.value, wanted] = [wanted, null];
        frame.element.scrollIntoView({ block: "nearest" });
        step.focus({ preventScroll: true });
      }
      load();
    },
  };
}

// The playground's heading, a card for each demo, and the steps of the open demo's hint.

import { fill, h, setAttribute } from "./dom.js";

function step({ text, done }, index, isNext, summary) {
  // A narrow screen has no room for it on the card.
  const opening = index === 0 && h("span.hint-summary", { "aria-hidden": "true" }, `${summary} `);
  return h(
    "li.hint-step",
    { "data-done": String(done), "aria-current": isNext && "step" },
    h("span.hint-mark", { "aria-hidden": "true" }, done ? "✓" : String(index + 1)),
    h("span.hint-text", done && h("span.hint-state", "Done: "), opening, text),
  );
}

function render({ model, el }) {
  const { title, introduction, course, cards } = model.get("content");
  const buttons = cards.map((card, index) =>
    h(
      "button.demo",
      { type: "button", onclick: () => model.send(index) },
      h("b", card.title),
      " ",
      h("span.demo-summary", card.summary),
    ),
  );
  const steps = h("ol.hint", { "aria-label": "What to try" });
  const news = h("span.hint-state", { "aria-live": "polite" });

  function draw() {
    const chosen = model.get("chosen");
    for (const [index, each] of buttons.entries()) {
      setAttribute(each, "aria-pressed", index === chosen.index);
    }
    // A step that was skipped is not the next one.
    const next = chosen.steps.findLastIndex(({ done }) => done) + 1;
    const isAllDone = next === chosen.steps.length;
    const { summary } = cards[chosen.index];
    const ending = "That is all of it. Try another demo.";
    fill(
      steps,
      chosen.steps.map((each, index) => step(each, index, index === next, summary)),
      isAllDone && h("li.hint-step", { "aria-current": "step" }, h("span.hint-text", ending)),
    );
    fill(news, isAllDone ? ending : `Next: ${chosen.steps[next].text}`);
  }

  el.append(
    h(
      "div.gallery",
      h(
        "div.gallery-heading",
        h("h1", title),
        h("span.gallery-introduction", introduction),
        course && h("a", { href: course, target: "_blank" }, "Read the course"),
      ),
      h("div.demos", { role: "group", "aria-label": "Demos" }, buttons),
      steps,
      news,
    ),
  );
  draw();
  model.on("change:chosen", draw);
  return () => model.off("change:chosen", draw);
}

export default () => ({ render });

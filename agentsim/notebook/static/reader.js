// The panel of a file from `to_html`: all that reads the run, and nothing that would need its agent.

import { Archive } from "./archive.js";
import { branches } from "./branches.js";
import { conversation } from "./conversation.js";
import { details } from "./details.js";
import { button, enable, h, icon, select, setText, show } from "./dom.js";
import { program } from "./program.js";
import { repeatStrip } from "./repeats.js";
import { moveByArrow, scrubber } from "./scrubber.js";
import { tabs } from "./tabs.js";
import { timeline } from "./timeline.js";

export default function read() {
  const data = JSON.parse(document.getElementById("run").textContent);
  const archive = new Archive(data);
  const app = {
    readOnly: true,
    get screen() {
      return archive.screen;
    },
    ask: (name, args) => archive.ask(name, args),
    act: (name, args) => archive.ask(name, args),
    attempt: (work) => work(),
    inspectRow(row) {
      log.mark(row);
      inspector.showRow(row);
      drawer.open("Details");
    },
    inspectChat(step) {
      inspector.showChat(step);
      drawer.open("Details");
    },
    showOnly: (kind) => log.showOnly(kind),
  };

  const names = data.runs.map(({ name }, index) => [index, name]);
  const picker = select("Run", names, (index) => app.act("pick_run", { index: Number(index) }));
  show(picker, names.length > 1);
  const move = (by) => () => app.act("go_to", { at: app.screen.travel.at + by });
  const back = button([icon("back"), "Back"], move(-1), { repeats: true });
  const step = button([icon("step"), "Step"], move(1), { repeats: true });
  const line = h("span.muted");
  const [chat, log, strip, slider] = [conversation, timeline, repeatStrip, scrubber].map((p) =>
    p(app),
  );
  const inspector = details(app);
  const drawer = tabs(app, { Details: inspector, Program: program(app), Branches: branches(app) });
  document.getElementById("panel").append(
    h(
      "section.panel",
      {
        "aria-label": "Agent run",
        tabindex: -1,
        onkeydown: (event) => moveByArrow(app, event),
      },
      h("div.header", h("span.tag", "read-only"), picker, line),
      h("div.transport", h("div.buttons", back, step), slider.element),
      h("div.panes", chat.element, log.element),
      strip.element,
      drawer.element,
    ),
  );

  let old = {};
  archive.watch((screen) => {
    const before = old;
    old = screen;
    picker.value = screen.opened;
    setText(line, screen.line);
    enable(back, screen.travel.at > 1);
    enable(step, screen.travel.at < screen.travel.end);
    for (const part of [slider, chat, log, strip, drawer]) part.draw(screen, before);
  });
  async function inspectStep(step) {
    await log.showOnly("all");
    await log.inspectStep(step);
  }
  for (const link of document.querySelectorAll("a[data-step]")) {
    link.addEventListener("click", async () => {
      await archive.ask("pick_run", { index: 0 });
      await inspectStep(Number(link.getAttribute("data-step")));
    });
  }
  if (data.step) inspectStep(data.step);
}

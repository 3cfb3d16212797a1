// Puts the panel together. Each part is `{element, draw(screen, old)}`.

import { branches } from "./branches.js";
import { cards } from "./cards.js";
import { conversation } from "./conversation.js";
import { details } from "./details.js";
import { button, fill, h, show } from "./dom.js";
import { experiments } from "./experiments.js";
import { header } from "./header.js";
import { isDetached, watchKernel } from "./kernel.js";
import { Link } from "./link.js";
import { guard, repeatStrip } from "./repeats.js";
import { mocks } from "./mocks.js";
import { program } from "./program.js";
import { python } from "./python.js";
import { tabs } from "./tabs.js";
import { timeline } from "./timeline.js";
import { transport } from "./transport.js";

const MOVE_THE_RUN = ["step", "run", "play", "back", "go_to"];

function render(link, memory, model, host) {
  const saved = model.get("_hides");
  // Restored from a notebook's saved state, which is older than the table that was saved with it.
  if (saved && isDetached(host))
    return void host.append(h("i", "Run this cell to get the live panel."));
  const hiding =
    saved && h("style", `.${saved}, .jp-OutputArea-child:has(.${saved}) {display: none}`);
  const lost = h("div.alert", { role: "alert", hidden: true });
  const alert = h("div.alert", { role: "alert", hidden: true });
  const report = (error) => {
    const dismiss = button("Dismiss", () => show(alert, false), { kind: "quiet" });
    fill(alert, h("span", `✖ ${error.message}`), dismiss);
    show(alert, true);
  };

  // What the parts share. `ask` rejects with a command's error; `act` shows it in the panel.
  const app = {
    hasCells: Boolean(saved),
    memory,
    get screen() {
      return link.screen;
    },
    cover: (parts) => link.cover(parts),
    ask: (...request) => link.ask(...request),
    async attempt(work, movesRun = false) {
      show(alert, false);
      try {
        await top.during(work(), movesRun);
        return true;
      } catch (error) {
        report(error);
        return false;
      }
    },
    act: (name, args) => app.attempt(() => link.ask(name, args), MOVE_THE_RUN.includes(name)),
    inspectRow(row) {
      log.mark(row);
      inspector.showRow(row);
      drawer.open("Details");
    },
    inspectChat(step) {
      log.mark(null);
      inspector.showChat(step);
      drawer.open("Details");
    },
    showLatest() {
      log.showLatest();
      chat.showLatest();
    },
    showStep(step, inPage) {
      log.showStep(step);
      if (inPage) log.element.scrollIntoView({ block: "nearest" });
    },
    showExperiments(isOpen) {
      memory.showsExperiments = isOpen;
      show(path.element, isOpen);
      show(chat.element, !isOpen);
      top.drawToggle(isOpen);
      path.draw(link.screen);
    },
    toggleExperiments() {
      app.showExperiments(!memory.showsExperiments);
      if (memory.showsExperiments) path.element.scrollIntoView({ block: "nearest" });
    },
    changeAt(step) {
      app.showExperiments(true);
      return path.changeAt(step);
    },
    openTab: (name) => drawer.open(name),
    showOnly: (kind) => log.showOnly(kind),
    keepFocus: () => root.focus({ preventScroll: true }),
    focusStep: () => controls.focusStep(),
  };

  const top = header(app);
  const chat = conversation(app, () => controls.draw(link.screen));
  const controls = transport(app, chat);
  const [log, calls, strip, inspector] = [timeline, cards, repeatStrip, details].map((p) => p(app));
  const path = experiments(app);
  const drawer = tabs(app, {
    Mocks: mocks(app),
    Details: inspector,
    Program: program(app),
    Branches: branches(app),
    "Repeat guard": guard(app),
    Python: python(app),
  });
  log.element.append(calls.element);

  const root = h(
    "section.panel",
    {
      "aria-label": "Agent simulator",
      tabindex: -1,
      "data-lm-suppress-shortcuts": "true", // or Jupyter would take keys for its own commands
      onkeydown: controls.onKey,
    },
    lost,
    top.element,
    controls.element,
    alert,
    h("div.panes", chat.element, path.element, log.element),
    top.reason,
    strip.element,
    drawer.element,
  );
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  host.append(root, hiding);
  const stopLooking = watchKernel(model, host, (message, isForGood) => {
    fill(lost, message);
    show(lost, message);
    if (isForGood) link.giveUp();
  });

  let old = {};
  const stopDrawing = link.watch((screen) => {
    const hadFocus = root.contains(document.activeElement);
    for (const part of [top, controls, chat, calls, log, path, strip, drawer])
      part.draw(screen, old);
    old = screen;
    // A card goes when its call ends. The next key must not reach the notebook instead.
    const focused = document.activeElement;
    if (hadFocus && (!root.contains(focused) || focused.closest("[hidden]"))) app.keepFocus();
  });
  app.showExperiments(memory.showsExperiments);
  return () => {
    stopLooking();
    stopDrawing();
  };
}

export default function widget() {
  let link;
  // It outlasts a view, which is drawn anew when the playground returns to its demo.
  const memory = { showsExperiments: false, drafts: new Map() };
  return {
    initialize({ model }) {
      link = new Link(model);
    },
    render: ({ model, el }) => render(link, memory, model, el),
  };
}

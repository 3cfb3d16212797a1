// The buttons that move the run, the scrubber, the breakpoints, and their keys.

import { button, checkbox, enable, fill, h, icon, select, setOptions } from "./dom.js";
import { moveByArrow, scrubber } from "./scrubber.js";

const SPEEDS = [0.5, 1, 2, 5, 20];

export function transport(app, composer) {
  const keys = {};
  const make = (name, key, hint, action, kind) => {
    const title = key ? `${hint} (${key})` : hint;
    const label = [icon(name.toLowerCase()), name];
    const repeats = ["Back", "Step"].includes(name);
    const element = button(label, action, { kind, title, repeats, "aria-keyshortcuts": key });
    if (key) keys[key] = element;
    return element;
  };
  let halts = 0;
  const halt = (command) => {
    halts += 1;
    app.act(command);
  };
  // With a message typed and no turn in progress, moving on starts by sending it.
  const advance = (command, args) => async () => {
    const haltsBefore = halts;
    // A breakpoint that is still on its way to this page must not be passed.
    const held = Object.entries(app.screen.cards).filter(([, card]) => card.breakpoint);
    const seen = held.map(([call]) => Number(call));
    if (!app.screen.status.can_step && !(await composer.send())) return;
    if (halts !== haltsBefore) return; // Sending takes a while if a toolset has to open.
    app.act(command, args ?? { seen });
    app.showLatest();
  };
  const moving = () => ["playing", "running"].includes(app.screen.status.name);
  const canPause = () => app.screen.status.can_pause;

  const back = make("Back", "B", "Undo the last call", () => app.act("back"));
  const step = make("Step", "S", "Release the next call", advance("step", { call: null }), "main");
  const run = make("Run", "R", "Run to a breakpoint or the end of the turn", advance("run"));
  const play = make("Play", "P", "Step at the chosen speed, or pause", () =>
    canPause() ? halt("pause") : advance("play")(),
  );
  const stop = make("Stop", "X", "Cancel the running calls, and any experiment", () =>
    halt("stop"),
  );
  const reset = make("Reset", undefined, "Start again. The run is kept under Branches", () =>
    halt("reset"),
  );
  play.classList.add("as-play");

  const speed = select("Play speed", [], (value) => app.act("set_speed", { speed: Number(value) }));
  const breakOn = (kind) =>
    checkbox(kind, (on) => app.act("break_on", { error: null, repeat: null, [kind]: on }), {
      "aria-label": `Pause on ${kind}`,
    });
  const breaks = { error: breakOn("error"), repeat: breakOn("repeat") };

  const slider = scrubber(app);

  let showsPause = false;
  return {
    element: h(
      "div.transport",
      h(
        "div.buttons",
        { role: "group", "aria-label": "Run controls" },
        back,
        step,
        run,
        play,
        stop,
        reset,
      ),
      speed,
      h("span.breaks", h("span.muted", "Pause on"), breaks.error.element, breaks.repeat.element),
      slider.element,
    ),
    focusStep: () => step.focus({ preventScroll: true }),
    onKey(event) {
      moveByArrow(app, event);
      const typing = event.target.matches(
        "textarea, select, input:is([type=text], [type=search], [type=number])",
      );
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const target = keys[event.key?.toUpperCase()];
      if (target) {
        event.preventDefault();
        // A key that is held down must not run past one breakpoint after another.
        if (!event.repeat || [back, step].includes(target)) target.click();
      }
    },
    draw(screen, old = screen) {
      const { status, travel } = screen;
      const open = status.name !== "closed";
      const canAdvance = status.can_step || (status.can_say && composer.hasDraft());
      enable(back, open && travel.at > 1);
      enable(step, canAdvance);
      enable(run, canAdvance);
      enable(play, canAdvance || canPause());
      enable(stop, moving() || Boolean(screen.experiments.running));
      enable(reset, open && screen.events > 0);
      if (canPause() !== showsPause) {
        showsPause = canPause();
        fill(play, icon(showsPause ? "pause" : "play"), showsPause ? "Pause" : "Play");
      }
      if (screen.speed !== old.speed) {
        const speeds = [...new Set([...SPEEDS, screen.speed])].sort((a, b) => a - b);
        setOptions(
          speed,
          speeds.map((value) => [value, `${value} / s`]),
        );
        speed.value = screen.speed;
      }
      if (screen.breaks !== old.breaks) {
        for (const kind in breaks) breaks[kind].input.checked = screen.breaks[kind];
      }
      slider.draw(screen);
    },
  };
}

// The slider along the run. The page follows a drag from the log, and the agent follows its end.

import { count, h, setText } from "./dom.js";

/** The parts of the screen at one position of a stretch from screen/glimpse.py. */
function partsAt(stretch, at) {
  const pane = ({ items, earlier, room }) => {
    const past = items.filter(([since]) => since <= at);
    const shown = past.slice(-room);
    const rows = Object.fromEntries(shown.map(([, key, item]) => [key, item]));
    return { rows, earlier: earlier + past.length - shown.length, later: 0 };
  };
  return {
    timeline: pane(stretch.timeline),
    conversation: pane(stretch.conversation),
    cards: stretch.cards[at] ? { [at]: stretch.cards[at] } : {},
    more_cards: 0,
    repeat: undefined,
    outside: undefined,
  };
}

export function scrubber(app) {
  const place = h("span.place");
  const input = h("input", { type: "range", min: 1, "aria-label": "Position in the run" });
  let [isHeld, moves] = [false, 0];
  let drag = null; // While the pointer is down: the stretch of the run that has been read for it.

  function label() {
    const text = `${(input.value - 1).toLocaleString("en")} of ${count(input.max - 1, "step")}`;
    setText(place, text);
    input.setAttribute("aria-valuetext", text);
  }

  function draw({ travel, status }) {
    if (isHeld || moves) return; // The screen must not move it from under the hand.
    input.max = travel.end;
    input.value = travel.at;
    input.disabled = travel.end === 1 || status.name === "closed";
    label();
  }

  async function follow() {
    const [own, at] = [drag, input.valueAsNumber];
    if (!own || own.isReading) return;
    if (own.stretch && at >= own.stretch.first && at <= own.stretch.last) {
      if (isHeld) app.cover(partsAt(own.stretch, at));
      return;
    }
    own.isReading = true;
    own.stretch = await app.ask("read_stretch", { at }).catch(() => null); // `go_to` will say why.
    own.isReading = false;
    if (own.stretch && own === drag) follow();
  }

  input.addEventListener("pointerdown", () => {
    if (!app.readOnly && !input.disabled) drag = {};
    follow();
  });
  input.addEventListener("input", () => {
    isHeld = true;
    label();
    if (app.readOnly) app.act("go_to", { at: input.valueAsNumber });
    else follow();
  });

  async function letGo() {
    drag = null;
    if (!isHeld) return;
    const at = input.valueAsNumber;
    isHeld = false;
    moves++;
    const arrival = app.act("go_to", { at });
    await app.ask("refresh").catch(() => {});
    if (!isHeld) app.cover?.();
    if (app.screen.travel.at !== at && !app.screen.status.catching_up) await arrival;
    moves--;
    draw(app.screen);
  }
  input.addEventListener("change", letGo);
  // Dragged and put back where it was, it reports no change.
  input.addEventListener("pointerup", () => setTimeout(letGo));

  input.addEventListener("pointercancel", letGo);

  return { element: h("div.scrubber", input, place), draw };
}

/** Make ← and → move the slider, and so run no call, unless the focused control uses them. */
export function moveByArrow(app, event) {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const isModified = event.ctrlKey || event.metaKey || event.altKey || event.shiftKey;
  const isTaken = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (!move || isModified || isTaken || event.defaultPrevented) return;
  event.preventDefault();
  const { at, end } = app.screen.travel;
  if (at + move >= 1 && at + move <= end) app.act("go_to", { at: at + move });
}

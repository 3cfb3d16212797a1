// The slider along the run. The page follows a drag from the log, and the agent follows its end.

import { count, h, setText } from "./dom.js";

export function scrubber(app) {
  const place = h("span.place");
  const input = h("input", { type: "range", min: 1, "aria-label": "Position in the run" });
  let [isHeld, isLooking, moves] = [false, false, 0];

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

  input.addEventListener("input", async () => {
    isHeld = true;
    label();
    if (isLooking) return;
    isLooking = true;
    for (let sent; isHeld && sent !== input.value; ) {
      sent = input.value;
      await app.ask("glimpse", { at: Number(sent) }).catch(() => {}); // `go_to` will report it.
    }
    isLooking = false;
  });

  async function letGo() {
    if (!isHeld) return;
    const at = input.valueAsNumber;
    isHeld = false;
    moves++;
    const arrival = app.act("go_to", { at });
    // Commands are taken in order, so with this answer the screen is there too.
    await app.ask("glimpse", { at: null }).catch(() => {});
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

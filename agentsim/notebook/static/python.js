// The Python for the present toggles.

import { button, fill, h, setText } from "./dom.js";
import { download } from "./files.js";
import { problem, refresher } from "./tabs.js";

export function python(app) {
  const element = h("div.python");

  function draw({ text, cut }) {
    const code = h("div.json", { role: "group", "aria-label": "Python source" }, text);
    const copy = button("Copy", async () => {
      try {
        await navigator.clipboard.writeText(text);
        setText(copy, "Copied");
      } catch {
        getSelection().selectAllChildren(code); // A page that is not secure has no clipboard.
        setText(copy, "Selected: press Ctrl+C");
      }
    });
    const save = button("Download all of it", () => download(app, "download_python"));
    const hint = "End this panel's cell with these lines, for the same toggles with no clicks.";
    fill(element, h("div.actions", h("span.muted.facts", hint), cut ? save : copy), code);
  }

  const refresh = refresher(
    () => app.ask("python"),
    draw,
    (error) => fill(element, problem(error)),
  );
  return {
    element,
    // The lines need a cell to be pasted into, and an opened transcript is in none.
    isEmpty: (screen) => !screen.has_cells || Boolean(screen.opened),
    shown: (screen) => refresh(screen.toggled, screen.policy),
  };
}

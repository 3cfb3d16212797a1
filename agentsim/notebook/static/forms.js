// Editors. One stays open, with all that was typed, until the kernel has accepted it.

import { button, fill, h, setText, show } from "./dom.js";

export function textBox(label, text = "", attributes = {}) {
  const box = h("textarea.code", { "aria-label": label, spellcheck: "false", ...attributes });
  box.value = text;
  box.rows = Math.min(6, Math.max(2, text.split("\n").length));
  return box;
}

/** Says how the kernel will read a box, so that broken JSON is not taken for text unnoticed. */
export function readingHint(box, isError) {
  const hint = h("span.muted");
  function refresh() {
    let text = "Read as JSON.";
    try {
      JSON.parse(box.value);
    } catch {
      text = /^\s*[[{]/.test(box.value) ? "⚠ Not valid JSON, so read as text." : "Read as text.";
    }
    setText(hint, isError() ? "The model sees this as the tool's error." : text);
  }
  box.addEventListener("input", refresh);
  refresh();
  return { element: hint, refresh };
}

/** The place where one form at a time opens. */
export function formSlot(app) {
  const element = h("div.slot");
  let opener = null;

  function close() {
    const hadFocus = element.contains(document.activeElement);
    fill(element);
    if (hadFocus && opener?.isConnected) opener.focus({ preventScroll: true });
    else if (hadFocus) app.keepFocus();
  }

  function open({ label, fields, extra = null, verb, submit, focus = true }) {
    const problem = h("div.problem", { role: "alert", hidden: true });
    let busy = false;
    async function accept() {
      if (busy) return;
      busy = true;
      try {
        await submit();
        if (form.parentNode) close();
      } catch (error) {
        setText(problem, `✖ ${error.message}`);
        show(problem, true);
      }
      busy = false;
    }
    function onkeydown(event) {
      if (event.key === "Escape") close();
      else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) accept();
      else return;
      event.preventDefault();
      event.stopPropagation();
    }
    const confirm = button(verb, accept, { kind: "main", title: "Ctrl+Enter" });
    const actions = h("div.actions", confirm, button("Cancel", close), extra);
    const form = h(
      "div.form",
      { role: "group", "aria-label": label, onkeydown },
      fields,
      problem,
      actions,
    );
    opener = focus ? document.activeElement : null;
    fill(element, form);
    if (focus) {
      form.scrollIntoView({ block: "nearest" });
      (form.querySelector("textarea") ?? confirm).focus({ preventScroll: true });
    }
  }

  return { element, open, close, isOpen: () => Boolean(element.firstChild) };
}

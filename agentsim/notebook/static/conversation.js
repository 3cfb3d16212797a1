// What the user and the agent said, the reply that is being written, and the message box.

import { button, enable, fill, h, setAttribute, setText, show } from "./dom.js";
import { pagedList } from "./pages.js";

function placeholder({ can_say, replay, name }) {
  if (can_say) return "Message the agent";
  if (name === "closed") return "This simulator is closed";
  return replay ? "The user is recorded" : "Finish the turn to say more";
}

export function conversation(app, onDraft = () => {}) {
  const bubble = ({ side, who, text }, row) => {
    // A click that ends a selection of text is for copying.
    const onclick = () => getSelection().isCollapsed && app.inspectRow(Number(row));
    const name = side !== "note" && h("span.who", who);
    return { element: h("div.bubble", { "data-side": side, onclick }, name, text) };
  };
  const streamed = h("div.bubble.streaming", { "data-side": "agent", hidden: true });
  const prompts = h("div.prompts", { role: "group", "aria-label": "Suggested messages" });
  const list = h("div.bubbles", { role: "log", "aria-label": "Messages" });
  const pages = pagedList(app, "conversation", list, bubble, streamed, prompts);

  const box = h("textarea", { rows: 1, "aria-label": "Message" });
  const hasDraft = () => box.value.trim() !== "";
  const sendButton = button("Send", send);
  const drawButton = () => enable(sendButton, app.screen.status.can_say && hasDraft());
  let sending = false;

  function setDraft(text) {
    if (text !== box.value) box.value = text;
    drawButton();
    onDraft();
  }

  async function send() {
    if (sending) return false;
    sending = true;
    const text = box.value;
    const sent = await app.act("say", { text });
    sending = false;
    if (sent && box.value === text) setDraft("");
    if (sent) app.showLatest();
    return sent;
  }

  box.addEventListener("input", () => setDraft(box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (hasDraft()) send();
  });

  return {
    element: h(
      "div.pane",
      { role: "region", "aria-label": "Conversation" },
      h("div.bar", h("span.heading", "Conversation")),
      pages.element,
      !app.readOnly && h("div.composer", box, sendButton),
    ),
    hasDraft,
    showLatest: pages.showLatest,
    send,
    draw(screen, old) {
      pages.draw(screen.conversation, old.conversation);
      const writing = Object.values(screen.cards).find((card) => card.streamed && !card.depth);
      setText(streamed, writing?.streamed ?? "");
      show(streamed, writing);
      if (screen.prompts !== old.prompts) {
        const say = async (text) => (await app.act("say", { text })) && app.focusStep();
        const offer = (text) => button(text, () => say(text), { kind: "prompt" });
        fill(prompts, screen.prompts.map(offer));
      }
      show(prompts, screen.status.can_say && screen.prompts.length);
      setAttribute(box, "placeholder", placeholder(screen.status));
      drawButton();
    },
  };
}

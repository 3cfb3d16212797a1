// What a model was sent, and what had changed since its last call.

import { button, count, fill, h } from "./dom.js";
import { download } from "./files.js";
import { problem } from "./tabs.js";
import { fold, tree } from "./tree.js";

export function cutNotice(app, isLonger, showMore, save) {
  return h(
    "div.actions",
    h("span.muted", "Not all of it is shown."),
    !app.readOnly && [
      !isLonger && button("Show more", showMore),
      button("Download all of it", save),
    ],
  );
}

function changesSince({ since, changes }) {
  const both = changes.filter((change) => change.was !== undefined);
  const side = (sign, text) => h("div.json", { "data-side": sign }, `${sign} ${text}`);
  return h(
    "div.changes",
    { role: "note", "aria-label": "Since the last request" },
    `Since step ${since}: ${changes.map(({ text }) => text).join(", ") || "nothing changed"}.`,
    both.map(({ was, now }) => [side("−", was), side("+", now)]),
  );
}

export function chatView(app, call, recorded = false) {
  const element = h("div.chat", { role: "group", "aria-label": "What the model saw" });
  const json = (node) => () => h("div.json", tree(node));
  async function load(more) {
    const seen = await app.ask("inspect_chat", { call, more, recorded });
    const save = () => download(app, "download_chat", { call, recorded });
    const message = ([role, gist, node], index) => {
      const isFresh = index >= seen.messages.length - seen.fresh;
      const summary = [h("b.role", role), isFresh && h("span.tag", "new"), h("span.gist", gist)];
      return fold(summary, json(node), index === seen.messages.length - 1);
    };
    fill(
      element,
      !seen.exact && h("div.muted", "Rebuilt from the log, so not exactly what was sent."),
      seen.since && changesSince(seen),
      seen.cut && cutNotice(app, more, () => app.attempt(() => load(true)), save),
      seen.earlier && h("div.muted", count(seen.earlier, "earlier message")),
      seen.messages.map(message),
      seen.settings && fold("Model and settings", json(seen.settings), false),
      fold(`${count(seen.tools.size, "tool")} on offer`, json(seen.tools), false),
    );
  }
  load(false).catch((error) => fill(element, problem(error)));
  return element;
}

export function bothRequests(app, call, parts) {
  const side = (title, recorded) =>
    h(
      "div.value",
      { role: "group", "aria-label": title },
      h("div.heading", title),
      chatView(app, call, recorded),
    );
  return [
    h(
      "div.stale",
      { role: "note", "aria-label": "Stale reply", "data-style": "repeat" },
      `This reply is stale: it was recorded for another request. What differs: ${parts.join(", ")}.`,
    ),
    h("div.values", side("The recorded request", true), side("Today's request", false)),
  ];
}

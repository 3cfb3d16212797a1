// JSON that folds, from the nodes of trees.py. A fold's content is built when it is first opened.

import { count, h } from "./dom.js";

const OPEN_UP_TO = 12; // items

const leftOut = (node, noun) =>
  node.more && h("span.cut", ` … ${count(node.more, `more ${noun}`)}`);

export function fold(summary, build, open) {
  const element = h("details.fold", { open }, h("summary", summary));
  let built = false;
  const ensure = () => {
    if (built || !element.open) return;
    built = true;
    element.append(h("div.folded", build()));
  };
  element.addEventListener("toggle", ensure);
  ensure();
  return element;
}

export function tree(node, key, depth = 0) {
  const label = key !== undefined && h("span.key", `${key}: `);
  if (!node.items) {
    const quoted = node.type === "text" && (depth > 0 || node.text === "");
    const text = h(
      "span",
      { "data-type": depth ? node.type : undefined },
      quoted ? `"${node.text}"` : node.text,
    );
    return h("div.leaf", label, text, leftOut(node, "character"));
  }
  const [open, close, noun] = node.type === "list" ? ["[", "]", "item"] : ["{", "}", "key"];
  if (!node.size) return h("div.leaf", label, open + close);
  return fold(
    [label, h("span.muted", `${open} ${count(node.size, noun)} ${close}`)],
    () => [node.items.map(([name, item]) => tree(item, name, depth + 1)), leftOut(node, noun)],
    depth === 0 || (depth < 4 && node.size <= OPEN_UP_TO),
  );
}

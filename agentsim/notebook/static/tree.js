// JSON that folds, from the nodes of trees.py. A fold's content is built when it is first opened.

import { count, h } from "./dom.js";
import { highlight } from "./search.js";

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

/** Whether a search matches something in a node, as that is printed. */
function holds(node, pattern) {
  return (node.items ?? []).some(([key, item]) => {
    const value = item.type === "text" ? `"${item.text}"` : (item.text ?? "");
    return `${key}: ${value}`.search(pattern) >= 0 || holds(item, pattern);
  });
}

/** With a search's `pattern`, the matches are marked, and the folds that have them are open. */
export function tree(node, pattern = null, key = undefined, depth = 0) {
  const label = key !== undefined && h("span.key", `${key}: `);
  if (!node.items) {
    const quoted = node.type === "text" && (depth > 0 || node.text === "");
    const text = h(
      "span",
      { "data-type": depth ? node.type : undefined },
      quoted ? `"${node.text}"` : node.text,
    );
    const leaf = highlight(h("div.leaf", label, text), pattern);
    leaf.append(leftOut(node, "character") || "");
    return leaf;
  }
  const [open, close, noun] = node.type === "list" ? ["[", "]", "item"] : ["{", "}", "key"];
  if (!node.size) return highlight(h("div.leaf", label, open + close), pattern);
  return fold(
    [
      label && highlight(label, pattern),
      h("span.muted", `${open} ${count(node.size, noun)} ${close}`),
    ],
    () => [
      node.items.map(([name, item]) => tree(item, pattern, name, depth + 1)),
      leftOut(node, noun),
    ],
    depth === 0 ||
      (depth < 4 && node.size <= OPEN_UP_TO) ||
      Boolean(pattern && holds(node, pattern)),
  );
}

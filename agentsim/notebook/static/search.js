// What a search matches, as in screen/search.py, and the marks that show it.

import { h } from "./dom.js";

const PIECE = /(:\s*)|(\s+)|(\\+)|(")|./gu;
const LEAD_IN = 8; // characters
const MOST_MARKS = 200;

/** Details prints `page: 400` and real line breaks, where JSON has quotes and escapes. */
function loosely(piece, colon, space, slashes, quote) {
  if (colon) return String.raw`"?:(?:\s|\\[nrt])*"?`;
  if (space) return String.raw`(?:\s|\\[nrt])+`;
  if (slashes) return String.raw`\\{${piece.length},${2 * piece.length}}`;
  if (quote) return String.raw`\\?"`;
  return piece.replace(/[.*+?^${}()|[\]]/, "\\$&");
}

/** The step and the pattern that were typed. Either may be missing. */
export function readSearch(typed) {
  const text = typed.trim();
  const [, word, step] = /^(step\s*|#)?(\d{1,9})$/i.exec(text) ?? [];
  const pattern = text && !word ? new RegExp(text.replace(PIECE, loosely), "giu") : null;
  return { step: step ? Number(step) : undefined, pattern };
}

/** The text from just before its first match, if it has one. */
export function stretchOf(text, pattern, limit) {
  const start = text.search(pattern);
  if (start < 0) return null;
  if (start <= 2 * LEAD_IN) return text.slice(0, limit);
  return `…${text.slice(start - LEAD_IN, start - LEAD_IN + limit)}`;
}

/** Mark the matches in an element's text. One may run across its children. */
export function highlight(element, pattern) {
  if (!pattern) return element;
  const matches = [];
  for (const match of element.textContent.matchAll(pattern)) {
    if (matches.push([match.index, match.index + match[0].length]) === MOST_MARKS) break;
  }
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (matches.length && walker.nextNode()) nodes.push(walker.currentNode);
  let offset = 0;
  for (const node of nodes) {
    const text = node.textContent;
    const pieces = [];
    let done = 0;
    for (const [start, end] of matches) {
      const [from, to] = [Math.max(start - offset, 0), Math.min(end - offset, text.length)];
      if (from >= to) continue;
      pieces.push(text.slice(done, from), h("mark.match", text.slice(from, to)));
      done = to;
    }
    if (done) /** @type {Text} */ (node).replaceWith(...pieces, text.slice(done));
    offset += text.length;
  }
  return element;
}

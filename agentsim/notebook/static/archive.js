// What stands in for the kernel in a file from `to_html`: it answers from the data of page.py.

import { readSearch, stretchOf } from "./search.js";
import { eventKey, rowAt } from "./timeline.js";

const LONGEST_LINE = 160;
const PAGES = { timeline: 80, conversation: 40 };
const MESSAGES = 500;

export class Archive {
  #runs;
  #pool;
  #run;
  #at;
  #serial = 0;
  #starts = {};
  #filter = { show: "all", tool: "", search: "" };
  #search = readSearch("");
  #draw = (_screen) => {};

  constructor({ runs, pool }) {
    [this.#runs, this.#pool] = [runs, pool];
    this.pick_run({ index: 0 });
    this.#describe();
  }

  watch(draw) {
    this.#draw = draw;
    draw(this.screen);
  }

  async ask(name, args = {}) {
    const answer = this[name](args);
    if (!name.startsWith("inspect") || name === "inspect_row") this.#describe();
    return answer;
  }

  pick_run({ index }) {
    this.#run = this.#runs[index];
    this.#run.keys ??= Object.keys(this.#run.lines).map(Number);
    this.go_to({ at: this.#run.end });
  }

  switch_branch(branch) {
    this.pick_run(branch);
  }

  go_to({ at }) {
    this.#at = Math.min(Math.max(at, 1), this.#run.end);
    this.#starts = {};
    this.#serial++;
  }

  refresh() {}

  set_filter({ line, show, tool, search }) {
    const isCleared = this.#filter.search.trim() && !search.trim();
    if (line === null && isCleared) line = this.#kept("timeline")[0] ?? null;
    [this.#filter, this.#search] = [{ show, tool, search }, readSearch(search)];
    this.#starts.timeline = undefined;
    if (line !== null) this.#reveal(line);
    return line;
  }

  show_step({ step }) {
    const key = this.#keyOf(step);
    if (key !== null) this.#reveal(key);
    return key;
  }

  turn_page({ pane, page }) {
    const [start, move] = [this.screen[pane].earlier, (PAGES[pane] * 3) / 4];
    this.#starts[pane] = { first: 0, earlier: start - move, later: start + move }[page];
  }

  inspect_row({ row }) {
    this.#reveal(eventKey(row));
    return this.#details(eventKey(row));
  }

  inspect_step({ step }) {
    return this.#details(this.#keyOf(step));
  }

  inspect_chat({ call, recorded }) {
    const chats = recorded ? this.#run.recorded : this.#run.chats;
    const chat = chats[call];
    const pieces = [];
    for (let link = chat, end = Infinity; link; link = chats[link.after]) {
      pieces.push(link.own.slice(0, Math.max(0, end - link.kept)));
      end = Math.min(end, link.kept);
    }
    const all = [chat.opening, ...pieces.reverse()].flat();
    const messages = all.slice(-MESSAGES).map((line) => this.#pool[line]);
    const earlier = all.length - messages.length;
    return { ...chat, messages, earlier, tools: this.#pool[chat.tools] };
  }

  inspect_program() {
    return this.#run.program;
  }

  compare({ right }) {
    return this.#run.comparisons[right];
  }

  #keyOf(step) {
    const { keys, lines } = this.#run;
    return keys.find((key) => lines[key].details.row.step === step) ?? null;
  }

  #details(key) {
    const { details } = this.#run.lines[key];
    return { ...details, values: details.values.map(([title, node]) => [title, this.#pool[node]]) };
  }

  #matches({ shows, tool, names, texts, details }) {
    const { show, tool: only, search } = this.#filter;
    const { step, pattern } = this.#search;
    if (!this.#pool[shows].includes(show) || (only && only !== tool)) return false;
    if (!search.trim() || (step !== undefined && step === details.row.step)) return true;
    const searched = [...this.#pool[names], ...texts.map((text) => this.#pool[text])];
    return Boolean(pattern) && searched.some((text) => text.search(pattern) >= 0);
  }

  #drawn({ details: { row }, texts }) {
    const { pattern } = this.#search;
    if (!pattern) return row;
    const stretches = texts.map((text) => stretchOf(this.#pool[text], pattern, LONGEST_LINE));
    return { ...row, text: stretches.find(Boolean) ?? row.text };
  }

  #kept(pane) {
    const { keys, lines } = this.#run;
    const keeps = (line) => (pane === "timeline" ? this.#matches(line) : line.bubble);
    return keys.filter((key) => lines[key].since <= this.#at && keeps(lines[key]));
  }

  #reveal(key) {
    const place = this.#kept("timeline").findIndex((kept) => kept >= key);
    const start = this.#page("timeline").earlier;
    if (place < start || place >= start + PAGES.timeline) {
      this.#starts.timeline = place < 0 ? undefined : place - PAGES.timeline / 2;
    }
  }

  #page(pane) {
    const kept = this.#kept(pane);
    const earlier = Math.max(
      0,
      Math.min(this.#starts[pane] ?? Infinity, kept.length - PAGES[pane]),
    );
    const shown = kept.slice(earlier, earlier + PAGES[pane]);
    const { lines } = this.#run;
    const entry = (key) =>
      pane === "timeline" ? [key, this.#drawn(lines[key])] : [rowAt(key), lines[key].bubble];
    return {
      rows: Object.fromEntries(shown.map(entry)),
      earlier,
      later: kept.length - earlier - shown.length,
    };
  }

  #describe() {
    const run = this.#run;
    const { printed, updates } = run.program;
    run.tools ??= [...new Set(Object.values(run.lines).flatMap(({ tool }) => tool ?? []))].map(
      (key) => ({ key }),
    );
    this.screen = {
      run: this.#serial,
      opened: this.#runs.indexOf(run),
      line: run.line,
      events: run.events,
      status: { name: "idle" },
      travel: { at: this.#at, end: run.end },
      timeline: this.#page("timeline"),
      conversation: this.#page("conversation"),
      filter: this.#filter,
      branches: run.branches,
      branch_left: Object.keys(run.branches).at(-1),
      has_program: Boolean(printed || updates.length),
      outside: this.#at === run.end ? run.outside : null,
      tools: run.tools,
      loops: run.loops,
      cards: {},
      prompts: [],
    };
    this.#draw(this.screen);
  }
}

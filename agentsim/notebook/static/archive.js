// What stands in for the kernel in a file from `to_html`: it answers from the data of page.py.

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

  look_at({ at }) {
    if (at !== null) this.go_to({ at });
  }

  set_filter({ row, show, tool, search }) {
    const isCleared = this.#filter.search.trim() && !search.trim();
    if (row === null && isCleared) row = this.#kept("timeline")[0] ?? null;
    this.#filter = { show, tool, search };
    this.#starts.timeline = undefined;
    if (row !== null) this.#reveal(row);
    return row;
  }

  turn_page({ pane, page }) {
    const [start, move] = [this.screen[pane].earlier, (PAGES[pane] * 3) / 4];
    this.#starts[pane] = { first: 0, earlier: start - move, later: start + move }[page];
  }

  inspect_row({ row }) {
    const { details } = this.#run.rows[row];
    this.#reveal(row);
    return { ...details, values: details.values.map(([title, node]) => [title, this.#pool[node]]) };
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

  /** The row at which a step's outcome is. */
  rowOf(step) {
    const replied = this.#run.rows.findIndex(({ steps }) => steps[1] === step);
    return replied >= 0 ? replied : this.#run.rows.findLastIndex(({ steps }) => steps[0] === step);
  }

  #matches({ shows, tool, steps, texts }) {
    const { show, tool: only, search } = this.#filter;
    if (!this.#pool[shows].includes(show) || (only && only !== tool)) return false;
    const wanted = search.toLowerCase();
    const [, word, step] = /^(step\s*|#)?(\d{1,9})$/.exec(wanted.trim()) ?? [];
    if (step && steps.includes(Number(step))) return true;
    return !word && (!wanted || texts.some((t) => this.#pool[t].toLowerCase().includes(wanted)));
  }

  #kept(pane) {
    const keeps = (row) => (pane === "timeline" ? this.#matches(row) : row.bubble);
    return this.#run.rows.flatMap((row, index) =>
      row.since <= this.#at && keeps(row) ? index : [],
    );
  }

  #reveal(row) {
    const place = this.#kept("timeline").findIndex((kept) => kept >= row);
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
    const item = ({ details, bubble }) => (pane === "timeline" ? details.row : bubble);
    return {
      rows: Object.fromEntries(shown.map((row) => [row, item(this.#run.rows[row])])),
      earlier,
      later: kept.length - earlier - shown.length,
    };
  }

  #describe() {
    const run = this.#run;
    run.branches ??= {};
    run.tools ??= [...new Set(run.rows.flatMap(({ tool }) => tool ?? []))].map((key) => ({ key }));
    this.screen = {
      run: this.#serial,
      opened: this.#runs.indexOf(run),
      line: run.line,
      events: run.rows.length,
      status: { name: "idle" },
      travel: { at: this.#at, end: run.end },
      timeline: this.#page("timeline"),
      conversation: this.#page("conversation"),
      filter: this.#filter,
      branches: run.branches,
      tools: run.tools,
      loops: run.loops,
      cards: {},
      prompts: [],
    };
    this.#draw(this.screen);
  }
}

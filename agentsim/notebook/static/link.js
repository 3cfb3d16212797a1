// The browser's end of channel.py: it keeps a copy of the screen, and sends commands.

const LONGEST_MESSAGE = 4_000_000;
const ASK_AGAIN_AFTER = 3000; // ms

/** Apply a merge patch. What did not change keeps its identity, so views can skip it. */
function merge(old, patch) {
  if (patch === null || typeof patch !== "object" || Array.isArray(patch)) return patch;
  const merged = { ...old };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

export class Link {
  #model;
  #version;
  #prefix = Math.random().toString(36).slice(2, 10);
  #sent = 0;
  #waiting = new Map();
  #catchingUpSince = -Infinity;
  #views = new Set();
  #end;
  #cover = {};

  constructor(model) {
    this.#model = model;
    this.#accept(JSON.parse(model.get("_screen")));
    model.on("msg:custom", (text, buffers) => this.#receive(JSON.parse(text), buffers));
    this.#catchUp(); // Patches may have gone by while this script loaded.
  }

  /** Call `draw` now and with each new screen. Returns the function that ends that. */
  watch(draw) {
    this.#views.add(draw);
    draw(this.screen);
    return () => this.#views.delete(draw);
  }

  /** Draw these parts in place of the screen's own, until it is called with none. */
  cover(parts = {}) {
    this.#cover = parts;
    for (const draw of this.#views) draw({ ...this.screen, ...parts });
  }

  /** Resolves to the command's result once it has ended, and the screen shows that. */
  ask(name, args = {}, buffers = []) {
    const id = `${this.#prefix}${++this.#sent}`;
    const text = JSON.stringify({ id, do: name, with: args });
    return new Promise((resolve, reject) => {
      if (new Blob([text]).size > LONGEST_MESSAGE) {
        throw new Error("That is too long to send from the panel. Give it in code.");
      }
      if (this.#end) throw this.#end;
      this.#waiting.set(id, { resolve, reject });
      this.#model.send(text, undefined, buffers);
    });
  }

  /** The kernel has gone, so nothing will be answered. */
  giveUp() {
    this.#end = new Error("That needs the kernel, which has gone.");
    for (const { reject } of this.#waiting.values()) reject(this.#end);
    this.#waiting.clear();
  }

  #receive(message, buffers) {
    this.#accept(message);
    const request = this.#waiting.get(message.id);
    this.#waiting.delete(message.id);
    if (message.error) request?.reject(new Error(message.error));
    else if (buffers?.length) request?.resolve({ ...message.result, content: buffers[0] });
    else request?.resolve(message.result);
  }

  #accept({ version, screen, patch }) {
    if (screen) this.screen = merge({}, screen);
    else if (!patch || version <= this.#version) return;
    else if (version === this.#version + 1) this.screen = merge(this.screen, patch);
    else return this.#catchUp();
    this.#version = version;
    this.cover(this.#cover);
  }

  #catchUp() {
    // Not once for every patch, yet again in time: the connection may have lost the request.
    if (performance.now() - this.#catchingUpSince < ASK_AGAIN_AFTER) return;
    this.#catchingUpSince = performance.now();
    const done = () => (this.#catchingUpSince = -Infinity);
    this.ask("catch_up", { version: this.#version }).then(done, done);
  }
}

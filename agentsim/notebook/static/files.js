// Files go through the browser, so the panel never names a path on the server.

import { h } from "./dom.js";

const PIECE = 1_000_000;

export function download(app, command, args) {
  return app.attempt(async () => {
    const { file, content } = await app.ask(command, args);
    const href = URL.createObjectURL(new Blob([content]));
    h("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

export function upload(app, file) {
  return app.attempt(async () => {
    if (!file.size) throw new Error(`${file.name} is empty.`);
    for (let offset = 0; offset < file.size; offset += PIECE) {
      await app.ask("upload", { offset }, [await file.slice(offset, offset + PIECE).arrayBuffer()]);
    }
    await app.ask("open_upload", { name: file.name });
  });
}

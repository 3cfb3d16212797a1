// A widget's script has no address, so its modules cannot import each other by path.
// This gives each an address of its own, once a page.

// biome-ignore lint/correctness/noUnusedVariables: assets.py appends the call
async function load(digest, sources, entry) {
  const key = Symbol.for("agentsim.panel");
  globalThis[key] ??= {};
  const loaded = globalThis[key];
  const addresses = {};
  const address = (name) => {
    if (!addresses[name]) {
      const linked = sources[name].replace(
        /from "\.\/([\w-]+\.js)";/g,
        (_, other) => `from "${address(other)}";`,
      );
      const code = `${linked}\n//# sourceURL=agentsim/${name}`;
      addresses[name] = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
    }
    return addresses[name];
  };
  loaded[digest] ??= import(address(entry));
  return (await loaded[digest]).default();
}

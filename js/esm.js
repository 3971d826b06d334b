import { load } from "./load.js";

// Bundlers know this form of address, and take each file along under a name of their own.
const files = {
  "start.js": new URL("./runtime/start.js", import.meta.url),
  "pyodide.asm.js": new URL("./runtime/pyodide.asm.js", import.meta.url),
  "pyodide.asm.wasm": new URL("./runtime/pyodide.asm.wasm", import.meta.url),
  "python.zip": new URL("./runtime/python.zip", import.meta.url),
};

// Before version 8, Vite's dev server runs a copy of this module in its cache, and leaves the files.
const beside = (name) => new URL(files[name].href.replace("/.vite/deps/runtime/", "/clientagentjs/dist/runtime/"));

export const { createAgent, openConfigPanel, openMcpPanel } = await load(beside);

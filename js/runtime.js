// Starts Pyodide. A page evaluates this module once, so all its agents share one runtime.
import { loadPyodide } from "pyodide";
import lock from "clientagent:lock";
import { connect } from "./bridge.js";
import { failed } from "./watch.js";

async function start() {
  const here = new URL(".", import.meta.url);
  let folder = here.href;
  if (here.protocol === "file:") {
    const { access } = await import("node:fs/promises");
    folder = (await import("node:url")).fileURLToPath(here);
    await Promise.all(["pyodide.asm.wasm", "python.zip"].map((name) => access(folder + name)));
  }
  const pyodide = await loadPyodide({
    indexURL: folder,
    packageBaseUrl: folder,
    stdLibURL: `${folder}python.zip`,
    lockFileContents: lock,
  });
  return connect(pyodide.pyimport("clientagent.hosts.browser.bridge"));
}

export const api = Promise.race([start(), failed]);

// Starts Pyodide. A page evaluates this module once, so all its agents share one runtime.
import { loadPyodide } from "pyodide";
import lock from "clientagent:lock";
import { connect } from "./bridge.js";
import { failed, moved } from "./watch.js";

const FETCHED = ["pyodide.asm.wasm", "python.zip"];

async function boot(locate) {
  const here = new URL(".", import.meta.url);
  let folder = here.href;
  if (here.protocol === "file:") {
    const { access } = await import("node:fs/promises");
    folder = (await import("node:url")).fileURLToPath(here);
    await Promise.all(FETCHED.map((name) => access(folder + name)));
  }
  for (const name of FETCHED) moved.set(folder + name, locate(name).href);
  const pyodide = await loadPyodide({
    indexURL: folder,
    packageBaseUrl: folder,
    stdLibURL: `${folder}python.zip`,
    lockFileContents: lock,
    createPyodideModule: async (settings) => (await import(`${locate("pyodide.asm.js")}`)).default(settings),
  });
  return connect(pyodide.pyimport("clientagent.hosts.browser.bridge"));
}

let api;
/** `locate` gives the URL of each of the runtime's files. */
export const start = (locate) => (api ??= Promise.race([boot(locate), failed]));

// Finds the runtime and loads it, or says why that can't be done.
const EMPTY_MODULE = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);

/** `beside` gives the URL that a runtime file has unless the page says otherwise. */
export async function load(beside) {
  const page = globalThis.document?.baseURI ?? globalThis.location?.href;
  const chosen = globalThis.clientAgentRuntimeUrl;
  const elsewhere = (name) => new URL(String(chosen).replace(/\/?$/, `/${name}`), page ?? beside(name));
  const locate = chosen ? elsewhere : beside;
  const folder = new URL(".", locate("start.js"));
  const failure = (cause, remedy) => {
    const reason = String(cause.message ?? cause).replace(/\.?\s*$/, ".");
    const message = `The clientagent runtime at ${folder} can't load: ${reason} ${remedy}`;
    return Object.assign(new Error(message, { cause }), { name: "RuntimeLoadError" });
  };
  if (folder.protocol === "file:" && !globalThis.process?.versions?.node) {
    throw failure(
      "a browser loads no modules from file://",
      "Serve the page over HTTP, for example with `python -m http.server`.",
    );
  }
  try {
    await WebAssembly.compile(EMPTY_MODULE);
  } catch (error) {
    throw failure(
      error,
      "It needs WebAssembly: add 'wasm-unsafe-eval' to script-src in the Content-Security-Policy.",
    );
  }
  try {
    const { start } = await import(/* @vite-ignore */ /* webpackIgnore: true */ `${locate("start.js")}`);
    return await start(locate);
  } catch (error) {
    throw failure(
      error,
      "Serve the whole runtime folder there, or set globalThis.clientAgentRuntimeUrl to its " +
        "address. A Content-Security-Policy must allow that in script-src and connect-src.",
    );
  }
}

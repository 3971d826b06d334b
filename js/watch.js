// Pyodide's loader only logs a failed download or compilation, and then waits for ever. The build
// gives it these two functions in place of the globals, so that `failed` rejects instead.
let fail;
export const failed = new Promise((_, reject) => (fail = reject));
/** Where files really are. The loader takes them all to be in one folder, under their own names. */
export const moved = new Map();

function watched(promise) {
  return promise.catch((error) => {
    fail(error);
    return new Promise(() => {});
  });
}

async function download(usual, options) {
  const url = moved.get(String(usual)) ?? usual;
  const response = await globalThis.fetch(url, options);
  if (!response.ok) throw new Error(`${url} answered with status ${response.status}`);
  return response;
}

async function instantiate(download, imports) {
  const response = await download;
  // Many static servers don't know the media type that streaming compilation insists on.
  const typed = response.headers.get("content-type") === "application/wasm";
  return typed
    ? globalThis.WebAssembly.instantiateStreaming(response, imports)
    : WebAssembly.instantiate(await response.arrayBuffer(), imports);
}

const watchedFetch = (...args) => watched(download(...args));
const watchedInstantiate = (...args) => watched(instantiate(...args));
export { watchedFetch as fetch, watchedInstantiate as "WebAssembly.instantiateStreaming" };

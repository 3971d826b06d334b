// Agents and sessions as plain objects whose methods call Python. See hosts/browser/bridge.py.
import methods from "clientagent:methods";
import { AsIs, asResponse, codec, withFilesRead } from "./values.js";

export async function connect(python) {
  const { pack, unpack } = codec(python.MARK, wrap);
  const [pythonCall, pythonStart] = [python.call.copy(), python.start.copy()];
  const handles = new WeakMap();
  // The agent whose method is running, which is the one that a panel handler is given.
  let caller;

  function result(packed) {
    const outcome = unpack(packed);
    if ("error" in outcome) throw outcome.error;
    return outcome.value;
  }

  function call(handle, name, args) {
    const { text, kept } = pack(args);
    return result(pythonCall(handle, name, text, kept));
  }

  /** Starts a call that Python ends later. `release` must follow. */
  function start(handle, name, args, ...streaming) {
    const { text, kept, signal } = pack(args);
    let done;
    const outcome = new Promise((resolve) => (done = resolve)).then(result).catch((error) => {
      throw error?.name === "AbortError" && signal?.aborted ? (signal.reason ?? error) : error;
    });
    const running = pythonStart(handle, name, text, kept, done, ...streaming);
    const abort = () => running.abort();
    signal?.addEventListener("abort", abort);
    const release = () => {
      signal?.removeEventListener("abort", abort);
      running.destroy();
    };
    return { running, outcome, signal, release };
  }

  async function callAsync(handle, name, args) {
    const { outcome, release } = start(handle, name, args);
    return outcome.finally(release);
  }

  function stream(handle, prepare) {
    let events = false;
    const pieces = (async function* () {
      let wake, ended;
      const args = await prepare();
      const { running, outcome, signal, release } = start(handle, "stream", args, () => wake?.(), events);
      const end = () => ((ended = true), wake?.());
      const over = outcome.then(end, end);
      const take = running.take;
      try {
        for (;;) {
          const batch = take();
          if (!batch && ended) break;
          if (!batch) await new Promise((resolve) => (wake = resolve));
          for (const piece of batch ? unpack(batch) : []) {
            if (signal?.aborted) {
              await outcome;
              throw signal.reason;
            }
            yield piece;
          }
        }
        pieces.reply = await outcome;
      } finally {
        running.cancel();
        await over;
        release();
      }
    })();
    return Object.assign(pieces, { reply: null, events: () => ((events = true), pieces) });
  }

  function wrap(kind, handle) {
    if (kind === "view") return { close: () => void handle.close() };
    if (kind === "Agent" && caller) return handle.destroy(), caller;
    const object = {};
    for (const [name, isAsync] of Object.entries(methods[kind])) {
      object[name] = (...args) => {
        if (isAsync) return callAsync(handle, name, args);
        if (!/^open/.test(name)) return call(handle, name, args);
        caller = object;
        try {
          return call(handle, name, []);
        } finally {
          caller = undefined;
        }
      };
    }
    // Reading files takes time, and a session's turns must still begin in order.
    let reading;
    const prepare = (prompt, options) => {
      const read = withFilesRead(options);
      if (read === options && !reading) return [prompt, options];
      const mine = Promise.allSettled([reading, read]);
      (reading = mine).then(() => reading === mine && (reading = undefined));
      return mine.then(async () => [prompt, await read]);
    };
    object.ask = async (prompt, options) => {
      const args = prepare(prompt, options);
      return callAsync(handle, "ask", Array.isArray(args) ? args : await args);
    };
    object.stream = (prompt, options) => stream(handle, () => prepare(prompt, options));
    handles.set(object, handle);
    return object;
  }

  function createAgent(options) {
    const { fetch, onEvent, ...rest } = options ?? {};
    const send = fetch ?? globalThis.fetch;
    if (typeof send !== "function") throw new TypeError("fetch must be a function.");
    const sendAndCheck = async (...args) => asResponse(await send.apply(globalThis, args));
    rest.fetch = new AsIs(Object.assign(sendAndCheck, { own: Boolean(fetch) }));
    // A listener is not waited for, and can break nothing.
    const listen = async (event) => onEvent(event);
    if (typeof onEvent === "function") rest.onEvent = (event) => void listen(event).catch(console.error);
    return call(undefined, "createAgent", [rest]);
  }

  const panel = (kind) => (options) => {
    const { agent, ...rest } = options ?? {};
    if (!handles.has(agent)) throw new TypeError("A panel needs { agent }, made by createAgent().");
    return call(handles.get(agent), "openPanel", [kind, rest]);
  };

  await python.connect({
    callBack: (callback, packed) => callback(...unpack(packed)),
    stringify: (value) => JSON.stringify(value) ?? "null",
  });
  return { createAgent, openConfigPanel: panel("config"), openMcpPanel: panel("mcp") };
}

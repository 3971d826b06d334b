// Agents and sessions as plain objects whose methods call Python. See hosts/browser/bridge.py.
//
// Each has a state: its Python `handle`, the object that is its `self`, and its `callbacks`.
import { members } from "clientagent:api";
import { snapshot } from "./snapshot.js";
import { AsIs, asResponse, codec, withFilesRead } from "./values.js";

/**
 * No collector sees both heaps, so a callback that Python held and that mentions its agent would
 * keep both for ever. The state holds it instead, and Python holds the state weakly.
 */
function weakly(state, slot, callback) {
  state.callbacks.set(slot, callback);
  return viaState(new WeakRef(state), slot);
}

const viaState = (reference, slot) => (value, ...more) => {
  const { callbacks, self } = reference.deref() ?? {};
  const isPanelHandler = /^(set\w+PanelHandler|createAgent onOpen)/.test(slot);
  return callbacks?.get(slot)(isPanelHandler ? self : value, ...more);
};

function fetcher(own) {
  const send = own ?? globalThis.fetch;
  if (typeof send !== "function") throw new TypeError("fetch must be a function.");
  const fetch = async (...args) => asResponse(await send.apply(globalThis, args));
  return new AsIs(Object.assign(fetch, { own: Boolean(own) }));
}

/** A listener is not waited for, and can break nothing. */
const listener = (onEvent) => (event) => void (async () => onEvent(event))().catch(console.error);

export async function connect(python) {
  const mark = await python.connect({
    callBack: (callback, packed) => callback(...unpack(packed)),
    stringify: (value) => JSON.stringify(value) ?? "null",
  });
  const { pack, unpack } = codec(mark);
  const [pythonCall, Running] = [python.call.copy(), python.Running.copy()];
  const states = new WeakMap();
  // The states that must live on though their objects may be dropped: busy, or with a panel open.
  const busy = new Map();

  function result(packed, wrapper) {
    const outcome = unpack(packed, wrapper);
    if ("error" in outcome) throw outcome.error;
    return outcome.value;
  }

  function call(state, name, args) {
    if (name.startsWith("open")) busy.set("panel", state);
    const subject = name === "registerTool" ? args[0] : "";
    const hold = (key, callback) => weakly(state, `${name} ${key} ${subject}`, callback);
    const { text, kept } = pack(args, hold);
    const wrapper = (kind, handle) => wrap(kind, handle, kind === "Agent" ? state : { of: state });
    return result(pythonCall(state.handle, name, text, kept), wrapper);
  }

  /** Starts a call that Python ends later. `release` must follow. */
  function start(state, name, args, ...streaming) {
    const { text, kept, signal } = pack(args);
    let done;
    const outcome = new Promise((resolve) => (done = resolve)).then(result).catch((error) => {
      throw error?.name === "AbortError" && signal?.aborted ? (signal.reason ?? error) : error;
    });
    const running = Running(state.handle, name, text, kept, done, ...streaming);
    const abort = () => running.abort();
    busy.set(abort, state);
    signal?.addEventListener("abort", abort);
    // A listener to the call's first event may have aborted it already.
    if (signal?.aborted) abort();
    const release = () => {
      signal?.removeEventListener("abort", abort);
      busy.delete(abort);
      running.destroy();
    };
    return { running, outcome, signal, release };
  }

  async function callAsync(state, name, args) {
    const { outcome, release } = start(state, name, args);
    return outcome.finally(release);
  }

  /** Reading files takes time, and a session's turns must still begin in order. */
  function prepare(state, prompt, options) {
    const read = withFilesRead(options);
    if (read === options && !state.reading) return [prompt, options];
    const mine = (state.reading = Promise.allSettled([state.reading, read]));
    mine.then(() => state.reading === mine && delete state.reading);
    return mine.then(async () => [prompt, await read]);
  }

  async function ask(state, prompt, options) {
    const args = prepare(state, prompt, snapshot(options));
    return callAsync(state, "ask", Array.isArray(args) ? args : await args);
  }

  function stream(state, prompt, options) {
    let events = false;
    const pieces = (async function* () {
      let wake, ended;
      const ready = prepare(state, prompt, options);
      const args = Array.isArray(ready) ? ready : await ready;
      const { running, outcome, signal, release } = start(state, "stream", args, () => wake?.(), events);
      const end = () => ((ended = true), wake?.());
      const over = outcome.then(end, end);
      const take = running.take;
      try {
        for (let batch; (batch = take()) || !ended; ) {
          if (!batch) await new Promise((resolve) => (wake = resolve));
          const [texts, others] = batch ? unpack(batch) : [[]];
          for (let index = 0; index < texts.length; index++) {
            if (signal?.aborted) throw await outcome.then(() => signal.reason);
            const text = texts[index];
            yield text ? { type: "text", text, delta: text, raw: others[index] } : others[index];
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

  function wrap(kind, handle, state) {
    const self = {};
    for (const [name, use] of Object.entries(members[kind])) {
      const method = (...args) => (use === "async" ? callAsync : call)(state, name, args);
      if (use === "property") Object.defineProperty(self, name, { get: method });
      else self[name] = name.startsWith("open") ? () => method() : method;
    }
    self.ask = (prompt, options) => ask(state, prompt, options);
    self.stream = (prompt, options) => stream(state, prompt, snapshot(options));
    states.set(self, Object.assign(state, { handle, self }));
    return self;
  }

  function createAgent(options) {
    const { fetch, onEvent, ...rest } = options ?? {};
    if (typeof onEvent === "function") rest.onEvent = listener(onEvent);
    return call({ callbacks: new Map() }, "createAgent", [{ ...rest, fetch: fetcher(fetch) }]);
  }

  const panel = (kind) => (options) => {
    const { agent, ...rest } = options ?? {};
    if (!states.has(agent)) throw new TypeError("A panel needs { agent }, made by createAgent().");
    call(states.get(agent), "openPanel", [kind, rest]);
  };

  /** Makes the global script's stand-in count as the object that it stands for. */
  function alias(standIn, real) {
    states.set(standIn, Object.assign(states.get(real), { self: standIn }));
    return real;
  }

  return { createAgent, openConfigPanel: panel("config"), openMcpPanel: panel("mcp"), alias };
}

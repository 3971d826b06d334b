// The global script. Until the runtime is up, stand-ins take calls and queue them.
import { members } from "clientagent:api";
import { load } from "./load.js";
import { snapshot } from "./snapshot.js";

const READS = /^(isReady|load|list|get|export|toJson|isMcp)/;
const STORAGE_TYPES = ["memory", "session", "local"];
const queue = [];
let api, failure;

const script = globalThis.document?.currentScript?.src || globalThis.location?.href;
const ready = load((name) => new URL(`runtime/${name}`, script)).then(
  (loaded) => {
    api = loaded;
    for (const job of queue.splice(0)) job();
    return ClientAgent;
  },
  (error) => {
    failure = error;
    for (const job of queue.splice(0)) job();
    throw error;
  },
);

/** Does the work now if the runtime is up, and otherwise in its turn. */
function later(work) {
  return new Promise((resolve, reject) => {
    const job = () => {
      try {
        if (failure) throw failure;
        resolve(work());
      } catch (error) {
        reject(error);
      }
    };
    if (api || failure) job();
    else queue.push(job);
  });
}

/** Like `later`, but an abort does not wait for the runtime. */
function abortable(signal, work) {
  if (api || !signal?.addEventListener) return later(work);
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) return abort();
    signal.addEventListener("abort", abort);
    later(() => (signal.removeEventListener("abort", abort), work())).then(resolve, reject);
  });
}

/** A queued call has no caller left to throw to. A failed load is reported once, by `ready`. */
const inTurn = (work) => void later(work).catch((error) => failure || reportError(error));

function need(condition, message) {
  if (!condition) throw Object.assign(new Error(message), { name: "InputError" });
}

function earlyStream(real, prompt, options) {
  let events = false;
  const pieces = (async function* () {
    const stream = await abortable(options?.signal, () => real().stream(prompt, options));
    yield* events ? stream.events() : stream;
    pieces.reply = stream.reply;
  })();
  return Object.assign(pieces, { reply: null, events: () => ((events = true), pieces) });
}

/** An agent or session to be. `early` has what it can answer at once. */
function standIn(kind, make, early) {
  const object = {};
  let made, broken;
  inTurn(() => {
    try {
      made = api.alias(object, make());
    } catch (error) {
      throw (broken = error);
    }
  });
  const real = () => {
    if (broken ?? failure) throw broken ?? failure;
    return made;
  };
  for (const [name, use] of Object.entries(members[kind])) {
    if (use === "property") {
      Object.defineProperty(object, name, { get: () => (real() ?? tooEarly(name))[name] });
      continue;
    }
    object[name] = (...args) => {
      if (!made) args = snapshot(args);
      const forward = () => real()[name](...args);
      if (use === "async") return abortable(args.at(-1)?.signal, forward);
      if (name === "stream") return made ? forward() : earlyStream(real, ...args);
      if (made || broken || failure) return forward();
      if (name === "createSession") return earlySession(forward, ...args);
      if (READS.test(name) && !early[name]) tooEarly(name);
      const answer = early[name]?.(...args);
      if (!READS.test(name)) inTurn(forward);
      return answer;
    };
  }
  return object;
}

function tooEarly(name) {
  throw new Error(`${name} needs the runtime, which is still loading: await ClientAgent.ready first.`);
}

function earlySession(make, saved) {
  const resumed = typeof saved === "string" || saved?.version;
  return standIn("Session", make, resumed ? {} : { getHistory: () => [] });
}

function createAgent(options) {
  if (api) return api.createAgent(options);
  const type = options?.storageType;
  need(!type || STORAGE_TYPES.includes(type), `Unsupported storage type '${type}'.`);
  const tools = new Set();
  const settings = snapshot({ ...options });
  return standIn("Agent", () => api.createAgent(settings), {
    listTools: () => [...tools].sort(),
    registerTool(name, handler) {
      need(typeof name === "string" && name.trim(), "Tool name is required.");
      need(typeof handler === "function", "Tool handler must be a function.");
      tools.add(name.trim());
    },
    unregisterTool: (name) => void tools.delete(String(name).trim()),
  });
}

const panel = (name) => (options) => (api ? api[name](options) : inTurn(() => api[name](options)));

const ClientAgent = {
  ready,
  createAgent,
  openConfigPanel: panel("openConfigPanel"),
  openMcpPanel: panel("openMcpPanel"),
};
globalThis.ClientAgent = ClientAgent;

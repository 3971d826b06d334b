const $ = (id) => document.getElementById(id);

// With import(), the page can say why the runtime did not load.
const { createAgent } = await import("../../dist/clientagentjs.esm.js").catch((error) => {
  say("error", error.message);
  throw error;
});

// profile.json can name a model to start with. Anyone can read it, so it never holds your key.
// It has a key only under `clientagent web -p local/...`, and that one lasts for a single run.
const starter = await (await fetch("profile.json")).json();

let waiting = false;
let running = null;

const agent = createAgent({
  profile: starter?.apiKey ? starter : undefined,
  instructions: "Answer briefly, in plain text with no Markdown.",
  onEvent({ type }) {
    if (type.startsWith("profile:")) showProfile();
    // A message that was written before there was a model goes out once there is one.
    if (type === "profile:active" && waiting) queueMicrotask(() => $("composer").requestSubmit());
  },
});
if (starter && !starter.apiKey && !agent.loadProfile(starter.id)) {
  agent.saveProfile(starter.id, starter);
  agent.setActiveProfile(starter.id);
}

agent.registerTool(
  "current_time",
  ({ timeZone }) => new Date().toLocaleString("en", { timeZone, dateStyle: "full", timeStyle: "long" }),
  {
    description: "The current date and time. With no time zone, the user's own.",
    parameters: {
      type: "object",
      properties: { timeZone: { type: "string", description: "An IANA name such as Asia/Tokyo" } },
    },
  },
);

const session = agent.createSession();

async function send(prompt) {
  say("user", prompt);
  setRunning(new AbortController());
  const { signal } = running;
  let answer = null;
  try {
    const stream = session.stream(prompt, { signal });
    for await (const event of stream.events()) {
      if (event.type === "text" && (answer || event.text.trim())) {
        // Text nodes only: what a model says is never markup.
        (answer ??= say("assistant", "")).append(event.text);
      } else if (event.type === "tool_call") {
        say("aside", `${event.name}(${JSON.stringify(event.arguments)})`);
        answer = null;
      }
    }
    if (stream.reply.stopReason === "length") say("aside", "Cut short by the token limit.");
  } catch (error) {
    if (!signal.aborted) {
      say("error", error.message);
      $("prompt").value ||= prompt;
    } else if ($("log").hasChildNodes()) {
      say("aside", "Stopped.");
    }
  } finally {
    setRunning(null);
  }
}

function say(role, text) {
  const message = Object.assign(document.createElement("p"), { className: role, textContent: text });
  return $("log").appendChild(message);
}

function setRunning(controller) {
  running = controller;
  $("log").ariaBusy = $("send").hidden = Boolean(running);
  $("stop").hidden = !running;
  if (!document.querySelector("dialog[open]")) $("prompt").focus();
}

function showProfile() {
  $("settings").textContent = agent.getActiveProfile()?.model ?? "Connect a model";
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  const prompt = $("prompt").value.trim();
  if (!prompt || running) return;
  waiting = !agent.isReady();
  if (waiting) return agent.openConfigPanel();
  $("prompt").value = "";
  send(prompt);
};
$("prompt").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("stop").onclick = () => running?.abort();
$("settings").onclick = () => agent.openConfigPanel();
$("tools").onclick = () => agent.openMcpPanel();
$("clear").onclick = () => {
  running?.abort();
  session.clear();
  $("log").replaceChildren();
};

showProfile();
for (const id of ["send", "settings", "tools", "clear"]) $(id).disabled = false;

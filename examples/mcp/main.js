import { createAgent } from "../../dist/clientagentjs.esm.js";

const $ = (id) => document.getElementById(id);

// The server's only question is a yes or no.
const agent = createAgent({ onElicit: ({ message }) => confirm(message) });
agent.saveMcpServer("shopping", { name: "Shopping list", url: new URL("/mcp", location).href });

async function call(name, input) {
  const { result } = await agent.callMcpTool("shopping", name, input);
  return result.content[0].text;
}

async function ask(prompt) {
  const profile = agent.getActiveProfile();
  if (!profile) {
    agent.openConfigPanel();
    return "Choose a model, and ask again.";
  }
  // A model gets the tools of the servers that its profile enables.
  const reply = await agent.ask(prompt, { profile: { ...profile, enabledMcpServers: ["shopping"] } });
  return reply.text;
}

async function showList() {
  const { result } = await agent.readMcpResource("shopping", "list://shopping");
  const items = result.contents[0].text.split("\n").filter(Boolean);
  const row = (textContent) => Object.assign(document.createElement("li"), { textContent });
  $("items").replaceChildren(...items.map(row));
}

async function run(work, event) {
  event?.preventDefault();
  $("status").textContent = "Working…";
  try {
    const said = await work();
    await showList();
    $("status").textContent = said;
  } catch (error) {
    $("status").textContent = error.message;
  }
}

$("direct").onsubmit = (event) => run(() => call("add_item", { item: $("item").value }), event);
$("clear").onclick = () => run(() => call("clear_list"));
$("assisted").onsubmit = (event) => run(() => ask($("prompt").value), event);
$("settings").onclick = () => agent.openConfigPanel();

await run(async () => {
  const { result } = await agent.listMcpTools("shopping");
  return `The server's tools: ${result.tools.map((tool) => tool.name).join(", ")}.`;
});
$("controls").disabled = false;

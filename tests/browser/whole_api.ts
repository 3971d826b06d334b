// Uses the whole API, for `tsc --strict` to check. It is never run.
import { type AgentError, createAgent, openConfigPanel, openMcpPanel } from "clientagentjs";
import * as z from "zod";

const agent = createAgent({
  storageType: "local",
  storageKey: "app",
  fetch: (url, init) => fetch(url, init),
  agentsMd: "/AGENTS.md",
  dialogClass: "mine",
  tokenCap: 1000,
  price: (_provider, _model, usage) => (usage.inputTokens ?? 0) / 1e6,
  approve: async (call) => call.name !== "pay" || "Not today",
  onElicit: ({ message }) => confirm(message),
  onOpenMcpPanel: (given) => given.listMcpServers(),
  onEvent(event) {
    if (event.type === "token") console.log(event.payload.chunk.delta);
    if (event.type === "request:error") console.log(event.payload.error.status);
  },
});

const profile = agent.saveProfile("p", { provider: "openai", model: "m", apiKey: "k" });
agent.setActiveProfile(agent.loadProfile(profile.id)?.id ?? agent.listProfiles()[0].id);
const ready: boolean = agent.isReady() && agent.getActiveProfile()?.baseURL === null;
const imported: boolean = agent.importProfiles(agent.exportProfiles({ includeSecrets: ready }));
agent.setStorageType(imported ? agent.storageType : "memory");
agent.deleteProfile("p") || agent.clearProfiles();

agent.registerTool("add", ({ a }) => a.toFixed(), { parameters: z.object({ a: z.number() }) });
agent.registerTool("echo", (input) => input.text, { description: "Echo", parameters: { type: "object" } });
await agent.runTool(agent.listTools()[0], { a: 1 });
agent.unregisterTool("add");

const { signal } = new AbortController();
const typed = await agent.ask("Plan", {
  output: z.object({ days: z.number() }),
  attachments: [new Blob([]), new Uint8Array(), new URL("https://example.com/a.png")],
  fallback: ["ollama/llama3.2", profile],
  reasoningEffort: "low",
  signal,
});
const days: number = typed.output.days;
// @ts-expect-error The schema has no such field.
typed.output.weeks;
// @ts-expect-error A profile needs a model.
agent.saveProfile("p", { provider: "openai" });

const session = agent.createSession(agent.createSession({ tokenBudget: days }).toJson(), { costCap: 1 });
try {
  for await (const chunk of session.stream("Hi", { context: "x" })) console.log(chunk.text, chunk.raw);
  const stream = agent.stream("Hi", { output: { type: "object" } });
  for await (const event of stream.events()) if (event.type === "output") console.log(event.value);
  console.log(stream.reply?.steps[0].toolCalls, session.usage.cost, session.getHistory()[0].role);
} catch (error) {
  console.log((error as AgentError).cause, (error as AgentError).text);
}
session.clear();

console.log((await agent.check()).ok, await agent.listModels({ provider: "ollama" }, { signal }));
console.log(await agent.findLocalModels(), await agent.signInWithOpenrouter());

const { id } = agent.approveMcpServer(agent.saveMcpServer("s", { url: "https://example.com/mcp" }).id);
console.log(agent.loadMcpServer(id), agent.getMcpServerConfig(id), agent.listConfiguredMcpServers());
if (!agent.isMcpLoggedIn(id)) await agent.loginMcp(id);
console.log((await agent.initializeMcp(id)).raw, (await agent.listMcpTools(id)).result.tools);
await agent.callMcpTool(id, "sum", { a: 1 }, { signal, onProgress: ({ progress }) => progress });
await agent.listMcpResources(id, { templates: true }), await agent.readMcpResource(id, "a:b");
await agent.listMcpPrompts(id), await agent.getMcpPrompt(id, "greet", { name: "Ada" });
await agent.requestMcp({ serverId: id, method: "ping" });
agent.logoutMcp(id), agent.deleteMcpServer(id), agent.clearMcpServers();

agent.setConfigPanelHandler(null), agent.setMcpPanelHandler(() => {});
agent.openConfigPanel(), agent.openMcpPanel();
openConfigPanel({ agent, dialogClass: "mine" }), openMcpPanel({ agent });
await agent.close();
(await ClientAgent.ready).createAgent();

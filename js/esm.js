import { load } from "./load.js";

export const { createAgent, openConfigPanel, openMcpPanel } = await load(import.meta.url);

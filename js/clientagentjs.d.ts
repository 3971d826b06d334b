/** AI for pages with no backend: the visitor brings a key or a local model. */

export function createAgent(options?: AgentOptions): Agent;
export function openConfigPanel(options: PanelOptions & { agent: Agent }): void;
export function openMcpPanel(options: PanelOptions & { agent: Agent }): void;

/** What the global script defines. */
export interface ClientAgentGlobal {
  /** Resolves once the runtime is up, or rejects with why it can't load. */
  ready: Promise<ClientAgentGlobal>;
  createAgent: typeof createAgent;
  openConfigPanel: typeof openConfigPanel;
  openMcpPanel: typeof openMcpPanel;
}

declare global {
  var ClientAgent: ClientAgentGlobal;
  /** The runtime folder's address, where it is not beside the script. Set it before that loads. */
  var clientAgentRuntimeUrl: string | URL | undefined;
}

export type JsonObject = Record<string, any>;
export type StorageType = "memory" | "session" | "local";
export type ProviderType = "openai-compatible" | "openai-responses" | "anthropic-native" | "google-native";
type MaybePromise<T> = T | PromiseLike<T>;
type Abortable = { signal?: AbortSignal | null };

// Settings

export interface Profile {
  id: string;
  name: string;
  /** A preset's name, or any label together with a `baseURL`. */
  provider: string;
  providerType: ProviderType;
  apiKey: string;
  baseURL: string | null;
  model: string;
  systemPrompt: string;
  temperature: number | null;
  maxTokens: number | null;
  enabledMcpServers: string[];
  createdAt: string;
  updatedAt: string;
  headers?: Record<string, string>;
  extraBody?: JsonObject;
  /** For a server's id, the only tools of that server that the model sees. */
  mcpTools?: Record<string, string[]>;
  /** Ids of the profiles to try on an outage or a rate limit. */
  fallback?: string[];
}
export type ProfileInput = Pick<Profile, "provider" | "model"> & Partial<Profile>;
/** A stored profile's id, `"provider/model"`, or a profile that is never stored. */
export type ProfileChoice = string | ProfileInput;

export interface McpServer {
  id: string;
  name: string;
  transport: string;
  url: string;
  headers: Record<string, string>;
  enabled: boolean;
  createdAt: string;
  updatedAt: string;
  clientId?: string;
  clientSecret?: string;
  scope?: string;
}

// Options

export interface PanelOptions {
  dialogClass?: string | null;
  /** The app's own words for the panels. */
  strings?: JsonObject;
}

export interface Caps {
  /** The most tokens, input and output together, that may be spent. */
  tokenCap?: number;
  /** The most US dollars that may be spent. */
  costCap?: number;
}

/** `true` lets the tool run. Text denies it, and is the reason that the model is given. */
export type Approver = (call: ToolCall) => MaybePromise<boolean | string>;

export interface TurnOptions extends Caps {
  /** The app's instructions, after the profile's system prompt. */
  instructions?: string;
  profile?: ProfileChoice;
  fallback?: ProfileChoice[];
  approve?: Approver;
  maxRounds?: number;
  outputRetries?: number;
}

export interface AgentOptions extends TurnOptions, PanelOptions {
  storageType?: StorageType;
  storageKey?: string;
  fetch?: (url: string, init: RequestInit) => MaybePromise<Response>;
  /** A URL whose text instructs every session. */
  agentsMd?: string | URL | null;
  onEvent?: ((event: AgentEvent) => unknown) | null;
  onOpenConfigPanel?: PanelHandler;
  onOpenMcpPanel?: PanelHandler;
  maxRetries?: number;
  /** How many seconds a server may send nothing. */
  timeout?: number | null;
  /** The cost in US dollars of a request whose provider reports none. */
  price?: (provider: string, model: string, usage: Usage) => number | null | undefined;
  /** Puts an MCP server's question to the user: the values, `false` to decline, `null` to cancel. */
  onElicit?: (question: Elicitation) => MaybePromise<JsonObject | boolean | null>;
  autoLogin?: boolean;
  openUrl?: (url: string) => unknown;
  redirectUri?: string;
  clientMetadataUrl?: string;
}
export type PanelHandler = ((agent: Agent) => unknown) | null;

/** A schema of Zod or another library that supports Standard Schema and Standard JSON Schema. */
export interface StandardSchema<T = unknown> {
  readonly "~standard": { readonly vendor: string; readonly types?: { readonly output: T } };
}
export type Attachable = Blob | ArrayBuffer | ArrayBufferView | URL | string;

export interface CallOptions<T = any> extends TurnOptions, Abortable {
  /** Text added to the user's message, for this turn only. */
  context?: string;
  attachments?: Iterable<Attachable> | FileList | null;
  /** What the reply's `output` must be. */
  output?: StandardSchema<T> | JsonSchema;
  model?: string;
  temperature?: number;
  maxTokens?: number;
  /** `auto`, `none`, `required` or a tool's name. */
  toolChoice?: string;
  reasoningEffort?: "none" | "low" | "medium" | "high";
}
export type JsonSchema = JsonObject & { "~standard"?: never };

export interface SessionOptions extends Caps {
  instructions?: string;
  /** About how many tokens a request may hold. The oldest turns are left out to keep to it. */
  tokenBudget?: number;
}

export interface ToolOptions<T> {
  description?: string;
  parameters?: StandardSchema<T> | JsonSchema;
  approve?: Approver;
}

// Replies

/** `null` means not known. `cost` is in US dollars. */
export interface Usage {
  inputTokens: number | null;
  outputTokens: number | null;
  cachedTokens: number | null;
  cacheWriteTokens: number | null;
  reasoningTokens: number | null;
  cost: number | null;
}

export interface ToolCall {
  type: "tool_call";
  id: string;
  name: string;
  arguments: JsonObject;
  /** Why the arguments were unreadable. */
  problem: string | null;
  /** The MCP server's id, in a call that `approve` is given. */
  server: string;
}

export interface ToolResult {
  type: "tool_result";
  callId: string;
  name: string;
  content: string;
  isError: boolean;
  attachments: { mediaType: string; data: Uint8Array; url: string; name: string }[];
}

interface Said {
  text: string;
  reasoning: string;
  stopReason: "end" | "length" | "refusal" | "other";
  usage: Usage;
  /** The provider's payload. */
  raw: any;
}
export interface Step extends Said {
  toolCalls: ToolCall[];
  toolResults: ToolResult[];
}
export interface Reply<T = any> extends Said {
  steps: Step[];
  output: T;
}

export interface Chunk {
  type: "text";
  text: string;
  delta: string;
  raw: any;
}
export type StreamEvent =
  | Chunk
  | ToolCall
  | ToolResult
  | { type: "reasoning"; text: string; raw: any }
  /** A typed answer as far as it has come, not yet validated. */
  | { type: "output"; value: any };

/** Nothing is sent until it is read, and it is read once. */
export interface Stream<T = any> extends AsyncGenerator<Chunk, void> {
  /** Everything instead of the text alone. */
  events(): AsyncGenerator<StreamEvent, void>;
  /** The whole reply, once the stream has ended well. */
  reply: Reply<T> | null;
}

/** `name` says what to do about it, such as `BadKeyError` or `RateLimitError`. */
export interface AgentError extends Error {
  status?: number | null;
  code?: string | number | null;
  retryAfter?: number | null;
  /** Such as `bad_key`, `cors`, `mixed_content`, `local_network` or `unreachable`. */
  cause: string;
  field?: string | null;
  server?: string;
  /** What the turn had said, done and spent when it failed. */
  text: string;
  steps: Step[];
  usage: Usage;
}

type OfTurn = { method: "ask" | "stream"; profileId: string };
type OfRequest = OfTurn & { prompt: string };
export interface EventPayloads {
  "request:start": OfRequest;
  "request:end": OfRequest & { response: Reply };
  "request:error": OfRequest & { error: AgentError };
  "request:retry": OfRequest & { attempt: number; delay: number; error: AgentError };
  "request:fallback": OfRequest & { to: string; error: AgentError };
  token: OfTurn & { chunk: Chunk };
  "tool:start": OfTurn & { name: string; call: ToolCall };
  "tool:end": OfTurn & { name: string; call: ToolCall; result: ToolResult };
  "session:trimmed": OfTurn & { turns: number };
  "storage:changed": { storageType: StorageType };
  "profile:saved": { id: string };
  "profile:deleted": { id: string };
  "profile:active": { id: string | null };
  "profile:cleared": {};
  "profile:imported": { profileCount: number; mcpServerCount: number; activeProfile: string | null };
  "mcp:saved": { id: string };
  "mcp:deleted": { id: string };
  "mcp:cleared": {};
  "mcp:progress": McpProgress & { server: string; name: string };
}
export type AgentEvent = { [T in keyof EventPayloads]: { type: T; payload: EventPayloads[T] } }[keyof EventPayloads];

/** `raw` is the whole JSON-RPC response. */
export interface McpResponse {
  id: string | number;
  result: JsonObject;
  raw: JsonObject;
}
export interface McpProgress {
  progress: number;
  total: number | null;
  message: string;
}
export interface Elicitation {
  server: string;
  message: string;
  schema: JsonObject;
  url: string;
}

// Agents and sessions

interface Asker {
  ask<T = any>(prompt: string, options?: CallOptions<T>): Promise<Reply<T>>;
  stream<T = any>(prompt: string, options?: CallOptions<T>): Stream<T>;
}

export interface Session extends Asker {
  readonly usage: Usage;
  getHistory(): { role: "user" | "assistant"; content: string }[];
  clear(): void;
  /** The whole conversation, for `createSession` to resume. It holds no key. */
  toJson(): string;
}

export interface Agent extends Asker {
  createSession(options?: SessionOptions): Session;
  createSession(saved: string | null | undefined, options?: SessionOptions): Session;
  /** Ends the MCP connections now. */
  close(): Promise<void>;

  registerTool<T = JsonObject>(name: string, handler: (input: T) => unknown, options?: ToolOptions<T>): void;
  unregisterTool(name: string): void;
  listTools(): string[];
  runTool(name: string, input?: JsonObject): Promise<any>;

  isReady(): boolean;
  saveProfile(id: string, profile: ProfileInput): Profile;
  loadProfile(id: string): Profile | null;
  listProfiles(): Profile[];
  deleteProfile(id: string): boolean;
  clearProfiles(): void;
  setActiveProfile(id: string | null): string | null;
  getActiveProfile(): Profile | null;
  exportProfiles(options?: { includeSecrets?: boolean }): string;
  /** Replaces all settings after `confirm()`, and returns whether it did. */
  importProfiles(json: string): boolean;
  readonly storageType: StorageType;
  setStorageType(type: StorageType): StorageType;

  /** Tries a profile, or the active one, and says what is wrong. */
  check(profile?: ProfileChoice | null, options?: Abortable): Promise<{ ok: boolean; cause: string | null; message: string }>;
  listModels(profile?: string | Partial<Profile> | null, options?: Abortable): Promise<{ id: string; name: string }[]>;
  findLocalModels(urls?: string[] | null, options?: Abortable): Promise<Profile[]>;
  /** Resolves to the user's new key. Call it from a click. */
  signInWithOpenrouter(options?: Abortable): Promise<string>;

  openConfigPanel(): unknown;
  openMcpPanel(): unknown;
  setConfigPanelHandler(handler: PanelHandler): void;
  setMcpPanelHandler(handler: PanelHandler): void;

  saveMcpServer(id: string, server: Pick<McpServer, "url"> & Partial<McpServer>): McpServer;
  loadMcpServer(id: string): McpServer | null;
  getMcpServerConfig(id: string): McpServer | null;
  listMcpServers(): McpServer[];
  listConfiguredMcpServers(): McpServer[];
  approveMcpServer(id: string): McpServer;
  deleteMcpServer(id: string): boolean;
  clearMcpServers(): void;
  initializeMcp(id: string, options?: Abortable): Promise<McpResponse>;
  listMcpTools(id: string, options?: Abortable): Promise<McpResponse>;
  callMcpTool(id: string, name: string, args?: JsonObject, options?: Abortable & { onProgress?: (progress: McpProgress) => unknown }): Promise<McpResponse>;
  listMcpResources(id: string, options?: Abortable & { templates?: boolean }): Promise<McpResponse>;
  readMcpResource(id: string, uri: string, options?: Abortable): Promise<McpResponse>;
  listMcpPrompts(id: string, options?: Abortable): Promise<McpResponse>;
  getMcpPrompt(id: string, name: string, args?: Record<string, string>, options?: Abortable): Promise<McpResponse>;
  requestMcp(request: Abortable & { serverId: string; method: string; params?: JsonObject }): Promise<McpResponse>;
  /** Has the user sign in to a server. Call it from a click. */
  loginMcp(id: string, options?: Abortable): Promise<void>;
  logoutMcp(id: string): boolean;
  isMcpLoggedIn(id: string): boolean;
}

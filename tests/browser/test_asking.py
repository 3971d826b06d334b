# ruff: noqa: E501 (JavaScript in strings)
import json
import threading

import pytest

from tests.support.server import KEY, Response, plain, sse, until
from tests.support.wires import CHAT

pytestmark = pytest.mark.asyncio(loop_scope="module")

PNG = [0x89, *b"PNG\r\n\x1a\n", 0, 1]


def stalled(text="One two"):
    return sse(CHAT.unfinished(text), end="hang")


async def test_every_wire_asks_and_streams_through_a_tool(js, llm, wire):
    llm.answer(*[wire.reply(calls=[("c1", "add", {"a": 2})]), wire.reply("It is ünï 😀")] * 2)
    asked, chunks, streamed = await js(
        """const agent = make();
        agent.registerTool("add", async ({ a }) => ({ sum: a + 1 }));
        const asked = await agent.ask("Add"), stream = agent.stream("Add");
        return [asked, await all(stream), stream.reply];""",
        profile=llm.profile(wire),
    )
    assert asked["text"] == streamed["text"] == "It is ünï 😀"
    assert [(chunk["text"], chunk["delta"]) for chunk in chunks][:2] == [("It", "It"), (" is",) * 2]
    assert "It" in json.dumps(chunks[0]["raw"])
    assert asked["stopReason"] == "end" and asked["usage"]["inputTokens"] == 20
    assert asked["steps"][0]["toolResults"][0]["content"] == '{"sum": 3}'


async def test_only_plain_objects_cross_over(js, llm):
    llm.say(calls=[("c1", "look", {"snake_case": {"__proto__": [1, None]}})]).say("Done")
    assert await js(
        """const seen = [], agent = make({ onEvent: (event) => seen.push(event) });
        agent.registerTool("look", (input) => void seen.push(input));
        seen.push(await agent.ask("Hi"), agent.saveProfile("p", profile));
        const plain = (value) => value === null || typeof value !== "object"
          ? typeof value !== "function"
          : [Object.prototype, Array.prototype].includes(Object.getPrototypeOf(value))
            && Object.values(value).every(plain);
        return [plain(structuredClone(seen)), plain(seen), JSON.stringify(seen[2])];"""
    ) == [True, True, '{"snake_case":{"__proto__":[1,null]}}']


async def test_events_have_the_references_payloads(js, llm):
    llm.say("A b").answer(plain({"error": {"message": f"Bad key {KEY}"}}, 401))
    events, error, is_error = await js(
        """const events = [], agent = make({ onEvent: (event) => events.push(event) });
        await all(agent.stream(" Hi "));
        const error = await failure(agent.ask("Again"));
        return [events.slice(0, -1), error, events.at(-1).payload.error instanceof Error];"""
    )
    about = {"method": "stream", "profileId": "test/m"}
    assert events[0] == {"type": "request:start", "payload": {**about, "prompt": "Hi"}}
    assert [event["type"] for event in events[1:4]] == ["token", "token", "request:end"]
    assert events[1]["payload"]["chunk"]["text"] == "A"
    assert events[3]["payload"]["response"]["text"] == "A b"
    assert (error["name"], error["status"], error["cause"]) == ("BadKeyError", 401, "bad_key")
    assert error["isError"] and is_error and KEY not in str(error)


async def test_a_listener_that_fails_or_hangs_breaks_nothing(js, llm):
    llm.always = CHAT.reply("Fine")
    assert (
        await js(
            """const listeners = [() => { throw 1; }, async () => { throw 2; }, () => new Promise(() => {})];
        return Promise.all(listeners.map(async (onEvent) => (await make({ onEvent }).ask("Hi")).text));"""
        )
        == ["Fine"] * 3
    )


@pytest.mark.parametrize("call", ["agent.ask('Hi', options)", "all(agent.stream('Hi', options))"])
async def test_an_abort_rejects_as_fetch_does_and_closes_the_connection(js, llm, call):
    llm.answer(stalled())
    await js(
        f"""const agent = make(), controller = (globalThis.controller = new AbortController());
        const options = {{ signal: controller.signal }};
        globalThis.pending = {call}.catch((error) => error);"""
    )
    await until(lambda: llm.hanging)
    assert await js(
        f"""controller.abort();
        const agent = make(), error = await pending, reason = new Error("Mine");
        const options = {{ signal: AbortSignal.abort(reason) }};
        return [error instanceof DOMException, error.name, await {call}.catch((e) => e === reason)];"""
    ) == [True, "AbortError", True]
    await until(lambda: not llm.hanging)
    assert len(llm.requests) == 1


async def test_a_chunk_comes_at_once_and_break_leaves_the_session_as_it_was(js, llm):
    llm.answer(stalled()).say("One two three").say("Kept")
    history = await js(
        """const session = make().createSession();
        for await (const chunk of session.stream("Hangs")) break;
        for await (const chunk of session.stream("Whole")) { await sleep(100); break; }
        await all(session.stream("Third"));
        return session.getHistory();"""
    )
    assert [entry["content"] for entry in history] == ["Third", "Kept"]


async def test_a_reader_that_lags_gets_every_chunk_in_order(js, llm):
    text = "".join(f" {n}" for n in range(5000))
    llm.say(text)
    assert text == await js(
        """let text = "";
        for await (const chunk of make().stream("Hi")) { if (!text) await sleep(300); text += chunk.text; }
        return text;"""
    )


async def test_two_streams_on_one_session_run_in_order(js, llm):
    llm.always = lambda seen: CHAT.reply(f"To {len(seen.json['messages'])}")(seen)
    assert await js(
        """const session = make().createSession(), attachments = [new Blob(["notes"])];
        const turns = [session.ask("a", { attachments }), texts(session.stream("b")), texts(session.stream("c"))];
        await Promise.all(turns);
        return session.getHistory().filter((_, n) => n != 0).map((entry) => entry.content);"""
    ) == ["To 1", "b", "To 3", "c", "To 5"]


async def test_a_cut_stream_gives_its_text_and_then_an_error(js, llm):
    llm.answer(sse([*CHAT.unfinished("One two"), 0.2], end="cut"))
    got, error = await js(
        """const got = [];
        return [got, await failure(async () => { for await (const c of make().stream("Hi")) got.push(c.text); })];"""
    )
    assert (got, error["name"], error["text"]) == (["One", " two"], "CutOffError", "One two")


async def test_a_silent_server_times_out_and_a_busy_one_is_asked_again(js, llm):
    llm.answer(Response([threading.Event()]), plain({}, 429, retry_after="0.01")).say("Now")
    error, reply = await js(
        "return [await failure(make({ timeout: 0.5 }).ask('Hi')), await make({ timeout: 1e9 }).ask('Hi')]"
    )
    assert (error["name"], reply["text"]) == ("IdleTimeoutError", "Now")


async def test_deep_json_is_an_error_that_the_runtime_survives(js, llm):
    deep = "[" * 100_000 + "]" * 100_000
    llm.answer(plain(f'{{"choices": {deep}}}'.encode()), sse([f'{{"a": {deep}}}']))
    llm.say(calls=[("c1", "t", f'{{"a": {deep}}}')]).say("Alive").say("Alive")
    errors, text = await js(
        """const agent = make(), nested = JSON.parse("[".repeat(2000) + "]".repeat(2000));
        agent.registerTool("t", () => nested);
        const errors = [
          await failure(agent.ask("Hi")),
          await failure(all(agent.stream("Hi"))),
          await failure(() => agent.importProfiles(deep)),
          await failure(() => agent.saveProfile("p", { ...profile, extraBody: { nested } })),
        ];
        await failure(agent.ask("Hi"));
        return [errors, (await agent.ask("Hi")).text];""",
        deep=deep,
    )
    assert ([error["name"] for error in errors], text) == (["LimitError"] * 4, "Alive")


async def test_a_number_that_javascript_cannot_parse_is_null_in_raw(js, llm):
    llm.answer(plain({**CHAT.plain("Hi"), "score": float("nan")}))
    assert await js("return (await make().ask('Hi')).raw.score === null")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("make().ask('')", "Prompt must be a non-empty string"),
        ("all(make().stream())", "Prompt must be a non-empty string"),
        ("make().ask('Hi', 5)", "Options must be an object"),
        ("make().ask('Hi', { signal: new AbortController() })", "signal must be"),
        ("make().ask('Hi', { attachments: [{}] })", "must be a File"),
        ("createAgent().ask('Hi')", "An active profile must be configured"),
        ("make({ storageType: 'disk' })", "Unsupported storage type"),
        ("make({ fetch: 1 })", "fetch must be a function"),
        ("make().registerTool('t')", "Tool handler must be a function"),
        ("make().registerTool(null, () => 1)", "Tool name is required"),
        ("make().runTool()", "Tool not found"),
        ("make().saveProfile('p', { provider: 'openai' })", "model is required"),
        ("make().setConfigPanelHandler(1)", "must be a function or null"),
        ("make({ profile: 'local/smollm2' }).ask('Hi')", "clientagent web"),
        ("openConfigPanel({})", "needs { agent }"),
    ],
)
async def test_misuse_is_an_error_that_names_its_cause(js, call, words):
    error = await js(f"return failure(() => {call})")
    assert error["isError"] and words in error["message"] and "Traceback" not in error["message"]


async def test_an_unknown_option_is_named_in_the_console(js, loaded, llm):
    llm.say("Hi")
    await js("await make({ colour: 1 }).ask('Hi', { maxToken: 5 })")
    assert [line.split()[4] for line in loaded.console if "unknown" in line] == [
        "colour",
        "maxToken",
    ]


async def test_run_tool_hands_back_the_very_value_or_error(js):
    assert await js(
        """const agent = make(), date = new Date(), mine = new RangeError("Mine");
        agent.registerTool("date", () => date);
        agent.registerTool("fail", async () => { throw mine; });
        return [await agent.runTool("date") === date, await agent.runTool("fail").catch((e) => e === mine)];"""
    ) == [True, True]


async def test_the_model_is_told_when_a_tool_fails(js, llm):
    calls = [("a", "throws", {}), ("b", "loop", {}), ("c", "typed", {"n": "x"}), ("d", "inner", {})]
    llm.say(calls=calls).say("Sorry")
    results = await js(
        """const agent = make(), session = agent.createSession(), loop = {};
        agent.registerTool("throws", () => { throw new TypeError("No such city"); });
        agent.registerTool("loop", () => Object.assign(loop, { loop }));
        agent.registerTool("typed", () => 1, { parameters: { properties: { n: { type: "number" } } } });
        agent.registerTool("inner", () => session.ask("Again"));
        return (await session.ask("Hi")).steps[0].toolResults;"""
    )
    causes = ["Error: TypeError: No such city", "circular", "must be number", "its own turn"]
    for result, cause in zip(results, causes, strict=True):
        assert result["isError"] and cause in result["content"]


async def test_a_custom_fetch_gets_plain_arguments_and_also_reads_agents_md(js):
    calls = await js(
        """const calls = [];
        const fetch = (url, init) => {
          calls.push([url, init.method, init.headers?.constructor === Object, init.body]);
          return url.endsWith(".md") ? new Response("Be brief.") : { ok: true, json: async () => reply };
        };
        await make({ fetch, agentsMd: "/AGENTS.md" }).createSession().ask("Hi");
        return calls;""",
        reply=CHAT.plain("Hi"),
    )
    assert calls[0][:2] == ["/AGENTS.md", "GET"] and calls[1][1:3] == ["POST", True]
    assert json.loads(calls[1][3])["messages"][0] == {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize("wire", ["openai-compatible", "anthropic-native", "google-native"])
async def test_a_custom_fetch_that_quotes_its_request_leaks_no_key(js, llm, wire):
    error = await js(
        """const fetch = (url, { headers }) => { throw new Error(JSON.stringify(headers)); };
        return failure(make({ fetch, maxRetries: 0 }).ask("Hi"));""",
        profile=llm.profile(wire),
    )
    assert "[hidden]" in error["message"] and llm.profile()["api_key"] not in str(error)


async def test_a_missing_agents_md_is_ignored_with_a_warning(js, loaded, llm):
    llm.say("Hi")
    await js("await make({ agentsMd: '/none.md' }).createSession().ask('Hi')")
    assert len(llm.requests[0].json["messages"]) == 1
    assert "clientagent: /none.md is ignored (status 404)." in loaded.console


async def test_a_json_schema_gives_partial_values_and_a_checked_output(js, llm):
    llm.say('{"city": "New York City", "days": 3}').say('{"days": "x"}')
    partial, output, error = await js(
        """const output = { type: "object", properties: { city: { type: "string" }, days: { type: "integer" } } };
        const stream = make().stream("Plan", { output });
        const partial = (await all(stream.events())).filter((event) => event.type === "output");
        return [partial, stream.reply.output, await failure(make().ask("Plan", { output, outputRetries: 0 }))];"""
    )
    assert {"type": "output", "value": {"city": "New York"}} in partial
    assert (output, error["name"]) == ({"city": "New York City", "days": 3}, "OutputError")


async def test_zod_describes_checks_and_transforms_outputs_and_tool_inputs(js, llm):
    llm.say(calls=[("a", "t", {"on": "bad"}), ("b", "t", {"on": "2027-01-05"})])
    llm.say('{"on": "soon"}').say('{"on": "2030-01-05"}')
    years = await js(
        """const z = await import("/node_modules/zod/index.js"), agent = make(), years = [];
        const schema = z.object({ on: z.iso.date().transform((text) => new Date(text)) });
        agent.registerTool("t", ({ on }) => years.push(on.getUTCFullYear()), { parameters: schema });
        return [years, (await agent.ask("When", { output: schema })).output.on.getUTCFullYear()];"""
    )
    assert years == [[2027], 2030]
    assert "on" in CHAT.tools(llm.requests[0].json)["t"]["properties"]
    assert "on: Invalid ISO date" in llm.requests[2].json["messages"][-1]["content"]


async def test_files_blobs_bytes_and_urls_are_attached(js, loaded, llm):
    loaded.site.files["/pic"] = bytes(PNG)
    llm.say("Seen")
    await js(
        """const bytes = new Uint8Array([0, ...png]).subarray(1), blob = new Blob([bytes]);
        const files = new DataTransfer();
        files.items.add(new File(["\\ufeffcafé"], "notes.txt"));
        const urls = ["/pic", new URL("/pic", location), URL.createObjectURL(blob)];
        await make().ask("Look", { attachments: [...files.files, blob, bytes, bytes.slice().buffer, ...urls] });""",
        png=PNG,
    )
    parts = llm.requests[0].json["messages"][0]["content"]
    images = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    assert images == ["data:image/png;base64,iVBORw0KGgoAAQ=="] * 6
    assert "café" in str(parts) and "notes.txt" in str(parts)


async def test_a_tool_runs_only_if_approved(js, llm):
    llm.say(calls=[(f"c{n}", "pay", {"n": n}) for n in range(5)]).say("Done")
    ran, results = await js(
        """const ran = [], verdicts = [true, false, "Too much", undefined, true];
        const agent = make({ approve: ({ arguments: { n } }) => n < 4 });
        agent.registerTool("pay", ({ n }) => ran.push(n), { approve: async (call) => verdicts[call.arguments.n] });
        return [ran, (await agent.ask("Pay")).steps[0].toolResults];"""
    )
    assert ran == [0] and "Too much" in results[2]["content"]


async def test_a_saved_session_resumes_and_counts_its_cost_against_a_cap(js, llm):
    llm.always = CHAT.reply("Noted")
    usage, history, error = await js(
        """const agent = make({ price: (provider, model, usage) => usage.inputTokens / 10 });
        const first = agent.createSession({ instructions: "Be kind." });
        await first.ask("One");
        const second = agent.createSession(first.toJson(), { costCap: 1.5 });
        const history = second.getHistory();
        await failure(second.ask("Two"));
        return [first.usage, history, await failure(second.ask("Three"))];"""
    )
    assert (usage["inputTokens"], usage["cost"], len(history)) == (10, 1, 2)
    assert error["name"] == "BudgetError"
    assert llm.requests[1].json["messages"][0]["content"] == "Be kind."


async def test_a_calls_options_reach_the_wire_and_a_fallback_takes_over(js, llm):
    llm.answer(plain({"error": "Down"}, 503)).say("Spare")
    text, events = await js(
        """const events = [], agent = make({ maxRetries: 0, onEvent: (e) => events.push(e) });
        const options = { model: "big", temperature: 0, maxTokens: 7, reasoningEffort: "low", context: "Ctx" };
        const fallback = [{ ...profile, id: "spare", model: "small" }];
        return [(await agent.ask("Hi", { ...options, fallback })).text, events];"""
    )
    first, second = (seen.json for seen in llm.requests)
    assert first.items() >= {"model": "big", "temperature": 0, "reasoning_effort": "low"}.items()
    assert first["max_tokens"] == 7 and first["messages"][0]["content"] == "Hi\n\n[Context]\nCtx"
    assert (text, second["model"], events[1]["payload"]["to"]) == ("Spare", "small", "spare")


async def test_the_doctor_and_the_list_of_models_work_from_a_page(js, llm):
    listed = plain({"data": [{"id": "m"}]})
    llm.always = lambda seen: listed if seen.method == "GET" else CHAT.reply("Hi")(seen)
    good, models, found = await js(
        """const agent = make(), { model, ...rest } = profile;
        const { signal } = new AbortController();
        return [await agent.check({ signal }), await agent.listModels(rest), await agent.findLocalModels([rest.base_url])];"""
    )
    assert (good["ok"], good["cause"], models) == (True, None, [{"id": "m", "name": "m"}])
    assert found[0]["baseURL"] == f"{llm.url}/v1"
    llm.always = plain({"error": {"message": "Incorrect API key."}}, 401)
    assert (await js("return make().check()"))["cause"] == "bad_key"


async def test_mcp_methods_resolve_to_the_json_rpc_response(js, llm):
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "sum", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "5"}]},
    }

    def respond(seen):
        if seen.method != "POST" or "id" not in seen.json:
            return Response(status=202 if seen.method == "POST" else 405)
        result = results.get(seen.json["method"])
        said = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        return plain(
            {"jsonrpc": "2.0", "id": seen.json["id"], **said}, content_type="application/json"
        )

    llm.always = respond
    *responses, error = await js(
        """const agent = make();
        agent.saveMcpServer("s", { url });
        const got = [
          await agent.initializeMcp("s"),
          await agent.listMcpTools("s"),
          await agent.callMcpTool("s", "sum", { signal: 2, snake_case: 3 }),
          await agent.requestMcp({ serverId: "s", method: "tools/call", params: { name: "sum" } }),
          await failure(agent.requestMcp({ serverId: "s", method: "nope" })),
        ];
        await agent.close();
        return got;""",
        url=f"{llm.url}/mcp",
    )
    assert [response["result"] for response in responses] == [
        *results.values(),
        results["tools/call"],
    ]
    for response in responses:
        assert response["raw"].items() >= {"id": response["id"], "jsonrpc": "2.0"}.items()
    assert (error["name"], error["code"], error["server"]) == ("McpError", -32601, "s")
    assert any(b'"arguments":{"signal":2,"snake_case":3}' in seen.body for seen in llm.requests)

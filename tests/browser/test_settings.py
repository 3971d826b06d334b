# ruff: noqa: E501 (JavaScript in strings)
import json

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

TIMES = {"createdAt": "2026-04-01T10:00:00.000Z", "updatedAt": "2026-04-02T10:00:00.000Z"}
# In the form in which ClientAgentJS stores and exports them.
WORK = {
    "id": "work",
    "name": "Wörk",
    "provider": "openai",
    "providerType": "openai-compatible",
    "apiKey": "sk-work-key",
    "baseURL": None,
    "model": "gpt-4.1-mini",
    "systemPrompt": "Hi",
    "temperature": 0.7,
    "maxTokens": 800,
    "enabledMcpServers": ["files"],
    **TIMES,
}
FILES = {
    "id": "files",
    "name": "Files",
    "transport": "streamable-http",
    "url": "https://files.test/mcp",
    "headers": {"X-Key": "k"},
    "enabled": True,
    **TIMES,
}


async def test_what_clientagentjs_stored_opens_whole_under_the_default_key(js):
    assert await js(
        """const key = `clientagentjs_${location.host.replaceAll(/[.:]/g, "_")}`;
        sessionStorage[`${key}:profiles`] = JSON.stringify({ work, odd: { name: "No model" } });
        sessionStorage[`${key}:activeProfile`] = "work";
        sessionStorage[`${key}:mcpServers`] = JSON.stringify({ files });
        const agent = createAgent();
        const read = [agent.getActiveProfile(), agent.listMcpServers(), agent.loadProfile("odd")];
        agent.saveProfile("work", { ...read[0], colour: "red" });
        const stored = JSON.parse(sessionStorage[`${key}:profiles`]);
        return [...read, stored.odd, stored.work.colour];""",
        work=WORK,
        files=FILES,
    ) == [WORK, [FILES], None, {"name": "No model"}, "red"]


async def test_a_profile_that_names_no_wire_speaks_chat(js):
    assert (
        await js(
            """const bare = { provider: "openai", model: "m" };
        return [make().saveProfile("p", bare), make({ profile: bare }).getActiveProfile()]
          .map((profile) => profile.providerType);"""
        )
        == ["openai-compatible"] * 2
    )


async def test_settings_move_between_storages_and_remembered_ones_are_found(js):
    assert await js(
        """const events = [], agent = createAgent({ storageKey: "k", onEvent: (e) => events.push(e) });
        agent.saveProfile("p", profile), agent.setActiveProfile("p");
        const before = [agent.storageType, agent.setStorageType("local"), events.at(-1).payload];
        const next = createAgent({ storageKey: "k" });
        return [...before, sessionStorage.length, localStorage["k:activeProfile"], next.isReady()];"""
    ) == ["session", "local", {"storageType": "local"}, 0, "p", True]


async def test_a_change_in_another_tab_shows_and_is_not_overwritten(js, loaded):
    await js("(globalThis.mine = createAgent({ storageType: 'local', storageKey: 'k' })).isReady()")
    other = await loaded.context.new_page()
    await other.goto(loaded.site.url)
    await other.evaluate("text => localStorage['k:profiles'] = text", json.dumps({"work": WORK}))
    await other.close()
    await loaded.page.wait_for_function("mine.loadProfile('work')")
    ids = await js("mine.saveProfile('a', profile); return mine.listProfiles().map((p) => p.id)")
    assert ids == ["a", "work"]


async def test_corrupt_storage_is_an_error_and_stays_as_it_is(js):
    error, text = await js(
        """sessionStorage["k:profiles"] = "{oops";
        const agent = createAgent({ storageKey: "k" });
        return [await failure(() => agent.saveProfile("p", profile)), sessionStorage["k:profiles"]];"""
    )
    assert (error["name"], text) == ("StorageError", "{oops") and "k:profiles" in error["message"]


async def test_an_import_into_full_storage_changes_nothing(js):
    error, ids = await js(
        """const agent = createAgent({ storageKey: "k" });
        agent.saveProfile("old", profile);
        globalThis.confirm = () => true;
        const mcpServers = { files: { ...files, name: "x".repeat(6e6) } };
        const error = await failure(() => agent.importProfiles(JSON.stringify({ profiles: { work }, mcpServers })));
        return [error, agent.listProfiles().map((p) => p.id)];""",
        work=WORK,
        files=FILES,
    )
    assert (error["name"], ids) == ("StorageError", ["old"]) and "full" in error["message"]


async def test_blocked_storage_is_an_error_only_for_an_agent_that_uses_it(js, llm):
    llm.say("Hi")
    error, text = await js(
        """const usual = Object.getOwnPropertyDescriptor(globalThis, "sessionStorage");
        const get = () => { throw new DOMException("Denied", "SecurityError"); };
        Object.defineProperty(globalThis, "sessionStorage", { get, configurable: true });
        const agent = createAgent({ profile });
        Object.defineProperty(globalThis, "sessionStorage", usual);
        return [await failure(agent.listProfiles), (await agent.ask("Hi")).text];"""
    )
    assert (error["name"], text) == ("StorageError", "Hi") and "'memory'" in error["message"]


async def test_an_import_asks_first_and_names_the_keys_that_would_be_lost(js):
    questions, answers, profiles, exported, payload = await js(
        """let payload;
        const agent = createAgent({ onEvent: (event) => (payload = event.payload) }), questions = [];
        agent.saveProfile("work", work);
        const exported = agent.exportProfiles();
        agent.saveProfile("home", profile);
        globalThis.confirm = (question) => questions.push(question) > 1;
        const answers = [agent.importProfiles(exported), agent.listProfiles().length, agent.importProfiles(exported)];
        return [questions, answers, agent.listProfiles(), exported, payload];""",
        work=WORK,
    )
    assert "replace all current profiles and MCP server settings" in questions[0]
    assert "will be lost: home." in questions[0] and answers == [False, 2, True]
    assert [p["apiKey"] for p in profiles] == ["sk-work-key"] and "sk-work" not in exported
    assert payload == {"profileCount": 1, "mcpServerCount": 0, "activeProfile": None}


async def test_a_panel_handler_gets_the_agent_and_gives_the_result(js):
    assert await js(
        """const agent = make({ onOpenConfigPanel: (given) => given === agent });
        agent.setMcpPanelHandler((given) => given);
        agent.registerTool("showPanel", (input) => input.n);
        const { openConfigPanel } = agent;
        return [openConfigPanel(window), agent.openMcpPanel() === agent, await agent.runTool("showPanel", { n: 1 })];"""
    ) == [True, True, 1]

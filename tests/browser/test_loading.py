# ruff: noqa: E501 (JavaScript in strings)
"""The ways into the runtime: the global script, a worker, Node, Firefox, and loads that fail."""

import asyncio
import json
import re
import shutil
import subprocess
import threading

import pytest

from tests.support.browser import BLANK, Site, built, closed_port
from tests.support.server import until
from tests.support.shared import unavailable
from tests.support.wires import CHAT

GLOBAL = BLANK + '<script src="/dist/clientagentjs.global.js"></script>'
WASM = "/dist/runtime/pyodide.asm.wasm"


async def test_the_global_script_takes_calls_before_its_runtime_is_up(tab, llm):
    held = threading.Event()
    tab.site.files["/"] = GLOBAL
    tab.site.files[WASM] = lambda: held.wait(30) and (built() / WASM[6:]).read_bytes()
    llm.say(calls=[("c1", "time", {})]).say("At noon").say("Still noon")
    await tab.open()
    early = await tab.run(
        """const agent = (globalThis.agent = ClientAgent.createAgent({ onOpenMcpPanel: (a) => (globalThis.given = a) }));
        const session = (globalThis.session = agent.createSession());
        agent.saveProfile("p", profile), agent.setActiveProfile("p");
        agent.registerTool("time", () => "12:00"), agent.registerTool("gone", () => 1);
        agent.unregisterTool("gone"), agent.openMcpPanel();
        ClientAgent.openConfigPanel({ agent, dialogClass: "mine" });
        globalThis.asked = session.ask("When?");
        globalThis.first = session.stream("And now?").next();
        const message = (work) => { try { work(); } catch (error) { return error.message; } };
        const aborted = await agent.ask("Hi", { signal: AbortSignal.timeout(1) }).catch((e) => e.name);
        const reads = [agent.isReady, agent.listProfiles, agent.exportProfiles, agent.getActiveProfile];
        return [agent.listTools(), session.getHistory(), aborted, message(agent.registerTool), reads.map(message)];""",
        profile=llm.profile(),
    )
    assert early[:4] == [["time"], [], "TimeoutError", "Tool name is required."]
    assert all("await ClientAgent.ready" in message for message in early[4])
    held.set()
    assert await tab.run(
        """await ClientAgent.ready;
        await import("/dist/clientagentjs.esm.js");
        const said = [(await asked).text, (await first).value.text, session.getHistory().length];
        return [...said, agent.isReady(), given === agent, !!document.querySelector(".mine")];"""
    ) == ["At noon", "Still", 2, True, True, True]
    assert tab.site.requests.count(WASM) == 1


@pytest.mark.parametrize(
    ("files", "policy", "words"),
    [
        ({"/dist/runtime/start.js": None}, "", "start.js"),
        ({"/dist/runtime/pyodide.asm.js": None}, "", "pyodide.asm.js"),
        ({"/dist/runtime/python.zip": None}, "", "python.zip answered with status 404"),
        ({"/dist/runtime/python.zip": BLANK}, "", "Serve the whole runtime folder"),
        ({WASM: None}, "", "pyodide.asm.wasm answered with status 404"),
        ({WASM: BLANK}, "", "Serve the whole runtime folder"),
        ({}, "script-src 'self'", "add 'wasm-unsafe-eval'"),
        ({}, "connect-src 'none'", "connect-src"),
    ],
)
async def test_a_runtime_that_cannot_load_rejects_with_the_remedy(tab, files, policy, words):
    tab.site.files |= {"/": GLOBAL, **files}
    tab.site.headers["content-security-policy"] = policy
    await tab.open()
    messages = await tab.run(
        """const waiting = [ClientAgent.ready, ClientAgent.createAgent().ask("Hi")];
        return Promise.all(waiting.map((promise) => promise.catch((error) => error.message)));"""
    )
    assert all(words in message for message in messages), messages
    tab.errors.clear()


async def test_a_page_opened_as_a_file_is_told_to_use_a_server(tab, tmp_path):
    page = tmp_path / "index.html"
    page.write_text(GLOBAL.replace("/dist", built().as_uri()))
    await tab.page.goto(page.as_uri())
    assert "Serve the page over HTTP" in await tab.run("return ClientAgent.ready.catch(String)")
    tab.errors.clear()


async def test_it_runs_from_another_folder_under_a_strict_policy_and_plain_media_types(tab, llm):
    tab.site.folders["/elsewhere/"] = built() / "runtime"
    tab.site.headers["content-security-policy"] = (
        f"default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' {llm.url}"
    )
    wasm = (built() / WASM[6:]).read_bytes()
    await tab.page.route("**/*.wasm", lambda route: route.fulfill(body=wasm, content_type="a/b"))
    llm.say('{"n": 1}')
    await tab.open()
    assert await tab.run(
        """globalThis.clientAgentRuntimeUrl = "/elsewhere";
        const { createAgent } = await import("/dist/clientagentjs.esm.js");
        return (await createAgent({ profile }).ask("Hi", { output: { type: "object" } })).output;""",
        profile=llm.profile(),
    ) == {"n": 1}
    assert not [path for path in tab.site.requests if path.startswith("/dist/runtime")]


async def test_it_runs_when_a_bundler_has_moved_and_renamed_its_files(tab):
    script = (built() / "clientagentjs.esm.js").read_text()
    for index, name in enumerate(re.findall(r'new URL\("\./(runtime/.*?)", import', script)):
        moved = f"/assets/{index}/hashed-{name.removeprefix('runtime/')}"
        tab.site.files[moved] = (built() / name).read_bytes()
        script = script.replace(f"./{name}", moved)
    tab.site.files["/assets/app.js"] = script
    await tab.open()
    assert await tab.run("return (await import('/assets/app.js')).createAgent().listTools()") == []


async def test_it_runs_when_vite_has_copied_only_the_module_to_its_cache(tab):
    copy = "/node_modules/.vite/deps/clientagentjs.js"
    tab.site.files[copy] = (built() / "clientagentjs.esm.js").read_text()
    tab.site.folders["/node_modules/clientagentjs/dist/"] = built()
    await tab.open()
    assert await tab.run("return (await import(copy)).createAgent().listTools()", copy=copy) == []


async def test_a_call_that_begins_later_has_its_arguments_as_they_were(tab, llm):
    tab.site.files["/"] = GLOBAL + '<input type="file">'
    held = threading.Event()
    tab.site.files[WASM] = lambda: held.wait(30) and (built() / WASM[6:]).read_bytes()
    llm.always = CHAT.reply("Read")
    await tab.open()
    await tab.run(
        """globalThis.withFile = (call, text) => {
          const input = document.querySelector("input"), chosen = new DataTransfer();
          chosen.items.add(new File([text], "a.txt"));
          input.files = chosen.files;
          const result = call("Look", { attachments: input.files });
          input.value = "";
          return result;
        };
        globalThis.agent = ClientAgent.createAgent({ profile });
        for (const name of ["a", "b"]) agent.saveProfile(name, Object.assign(profile, { name }));
        globalThis.asked = withFile(agent.ask, "queued");""",
        profile=llm.profile(),
    )
    held.set()
    assert await tab.run(
        """await asked;
        await Array.fromAsync(withFile(agent.stream, "unread"));
        return agent.listProfiles().map((profile) => profile.name);"""
    ) == ["a", "b"]
    assert b"queued" in llm.requests[0].body and b"unread" in llm.requests[1].body


async def test_workers_share_settings_in_indexeddb_and_have_no_panel(tab, llm):
    tab.site.files["/worker.js"] = """
        const loading = import("/dist/clientagentjs.esm.js");
        onmessage = async ({ data: profile }) => {
          const agent = (await loading).createAgent();
          if (profile) agent.saveProfile("p", profile), agent.setActiveProfile("p");
          const { text } = await agent.ask("Hi").catch((error) => ({ text: error.message }));
          try { agent.openConfigPanel(); } catch (error) { postMessage([text, error.message]); }
        };"""
    llm.say("First").say("Second").say("Third")
    await tab.open()
    first, second, third = await tab.run(
        """const start = () => new Worker("/worker.js", { type: "module" });
        const ask = (worker, data) => new Promise((done) => {
          worker.onmessage = (event) => done(event.data);
          worker.postMessage(data);
        });
        const one = start(), first = await ask(one, profile), two = start();
        const second = await ask(two, { ...profile, model: "new" });
        return [first, second, await ask(one, null)];""",
        profile=llm.profile(),
    )
    assert [first[0], second[0], third[0]] == ["First", "Second", "Third"]
    assert "need a page's DOM" in first[1] and llm.requests[2].json["model"] == "new"
    assert await tab.run("return (await indexedDB.databases())[0].name") == "clientagent"


def node(folder, script):
    (folder / "main.mjs").write_text(script)
    command = ["node", "main.mjs"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def test_the_module_works_under_node_which_then_exits(server, tmp_path):
    folder = tmp_path / "a földer"
    shutil.copytree(built(), folder / "dist")
    server.answer(CHAT.reply("From Node"))
    script = f"""
        import {{ createAgent }} from "./dist/clientagentjs.esm.js";
        const agent = createAgent();
        agent.saveProfile("p", {json.dumps(server.profile())}), agent.setActiveProfile("p");
        for await (const chunk of agent.stream("Hi")) console.log(chunk.text);
        console.log(createAgent().isReady());
        const items = new Map();
        globalThis.sessionStorage = {{ getItem: (key) => items.get(key) ?? null, setItem: items.set.bind(items) }};
        createAgent().saveProfile("p", agent.loadProfile("p"));
        console.log(...items.keys());"""
    done = node(folder, script)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == ["From", "Node", "false", "clientagentjs:profiles"]
    (folder / WASM[1:]).unlink()
    assert "runtime folder" in node(folder, script).stderr


async def test_firefox_streams_through_a_tool(llm, tmp_path):
    if (firefox := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        unavailable("Firefox is not on PATH.")
    # All but loopback goes to a proxy that isn't there, so Firefox can't call home.
    port = closed_port()
    settings = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1", "failover_direct": False}
    settings |= {"http_port": port, "ssl_port": port, "allow_bypass": False}
    lines = [f'user_pref("network.proxy.{name}", {json.dumps(v)});' for name, v in settings.items()]
    (tmp_path / "user.js").write_text("\n".join(lines))
    llm.say(calls=[("c1", "time", {})]).say("It is noon")
    with Site() as site:
        site.files["/"] = f"""{GLOBAL}<script type="module">
            const agent = ClientAgent.createAgent({{ profile: {json.dumps(llm.profile())} }});
            agent.registerTool("time", () => "12:00", {{ parameters: {{ type: "object" }} }});
            let text = "";
            try {{
              for await (const chunk of agent.stream("When?")) text += chunk.text;
              agent.openConfigPanel();
              text += document.querySelector("dialog").open;
            }} catch (error) {{ text = error.message; }}
            fetch(`/said/${{encodeURIComponent(text)}}`);</script>"""
        command = [firefox, "--headless", "--no-remote", "--profile", tmp_path, site.url]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = await asyncio.create_subprocess_exec(*command, **quiet)
        try:
            await until(lambda: any(path.startswith("/said/") for path in site.requests), 90)
        finally:
            process.terminate()
            await process.wait()
    assert "/said/It is noontrue" in site.requests
    assert llm.requests[1].json["messages"][-1]["content"] == "12:00"

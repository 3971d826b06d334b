import json
import re

import pytest
from playwright.async_api import expect

from tests.panels.user import mcp_server, provider
from tests.support.browser import ROOT, Tab, allow_cors
from tests.support.server import KEY, Response, plain

CLASSES = ["client-agent-js-profile-overlay", "client-agent-js-profile-dlg"]
CLASSES += ["caj-field", "caj-controls", "caj-error", "caj-feedback"]
MARKUP = '<img src=x onerror="throw 1">'


async def start(tab, server, **options):
    """An agent whose every request goes to the server. `asked` has where each was meant to go."""
    allow_cors(server).always = server.always or provider()
    await tab.load()
    await tab.run(
        """globalThis.asked = [];
        const reroute = (to, init) => {
            asked.push(to);
            if (/localhost:(?!11434)/.test(to)) return Promise.reject(new TypeError());
            return fetch(url + new URL(to).pathname, init);
        };
        globalThis.agent = createAgent({fetch: reroute, maxRetries: 0, ...options});
        const opener = document.body.appendChild(document.createElement("button"));
        opener.textContent = "Settings";
        opener.onclick = () => agent.openConfigPanel();""",
        url=server.url,
        options=options,
    )
    return tab.page


async def store(tab, **fields):
    profile = {"name": "Work", "provider": "groq", "model": "small", "apiKey": KEY, **fields}
    await tab.run("agent.saveProfile('work', p); agent.setActiveProfile('work')", p=profile)


async def press(page, *names):
    for name in names:
        await page.get_by_role("button", name=name).first.click()


async def titled(page, title):
    await expect(page.get_by_role("heading", level=2)).to_have_text(title)


async def inspect(tab, title):
    """The screen has the six classes, fits its width, holds no key, and passes axe-core."""
    await titled(tab.page, title)
    found = await tab.run(
        """const dialog = document.querySelector(".client-agent-js-profile-overlay > dialog:modal");
        const {violations} = await axe.run(dialog);
        const values = [...dialog.querySelectorAll("input")].map((input) => input.value);
        return {
            missing: classes.filter((name) => !document.querySelector(`.${name}`)),
            wide: [dialog, ...dialog.querySelectorAll("div, p")]
                .filter((e) => e.getBoundingClientRect().right > innerWidth)
                .map((e) => e.className),
            leaks: [dialog.outerHTML, ...values].filter((text) => text.includes(key)),
            violations: violations.map((v) => `${v.id}: ${v.nodes.map((n) => n.html)}`),
            markup: [...dialog.querySelectorAll("img")].map((e) => e.outerHTML),
        }""",
        classes=CLASSES,
        key=KEY,
    )
    assert not any(found.values()), (title, found)


async def test_the_first_run_takes_only_the_keyboard(tab, server):
    page = await start(tab, server)
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("API key")).to_have_accessible_description(re.compile("Paste"))
    await page.keyboard.type(f"{KEY}\n")
    await titled(page, "Choose a model")
    await page.keyboard.type("ar")
    await expect(page.get_by_role("option")).to_have_text(["large"])
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await titled(page, "You're connected")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Settings")).to_be_focused()
    assert await tab.run("return (await agent.ask('Hi')).text") == "Hello there"
    assert server.requests[-1].json["model"] == "large"


async def test_local_models_are_found_on_a_click_and_remembered_if_asked(tab, server):
    server.always = provider(["one"], key=None)
    page = await start(tab, server)
    await press(page, "Settings")
    await titled(page, "Connect a model")
    assert await tab.run("return asked") == []
    await press(page, "Find local models")
    await titled(page, "You're connected")
    assert await tab.run("return localStorage.length") == 0
    await page.get_by_label("Remember on this device").check()
    assert await tab.run("return sessionStorage.length") == 0
    await tab.load()
    assert await tab.run("return createAgent().getActiveProfile().provider") == "ollama"


async def test_signing_in_with_openrouter_goes_through_a_popup(tab, server):
    async def approve(route):
        script = """const asked = new URLSearchParams(location.search);
            location = `${asked.get("callback_url")}?code=c&state=${asked.get("state")}`"""
        await route.fulfill(content_type="text/html", body=f"<script>{script}</script>")

    await tab.context.route("https://openrouter.ai/**", approve)
    server.answer(plain({"key": KEY})).always = provider(["openrouter/auto", "large"])
    page = await start(tab, server)
    await press(page, "Settings", "Sign in with OpenRouter", "Test and use")
    await titled(page, "You're connected")
    assert await tab.run("return agent.getActiveProfile().apiKey") == KEY


@pytest.mark.parametrize(("scheme", "width"), [("light", 1000), ("dark", 360)])
async def test_every_screen_is_whole_and_accessible(browser, server, scheme, width):
    models, tools = provider(["small", *(f"{MARKUP}{n}" for n in range(20))]), mcp_server(MARKUP)
    server.always = lambda seen: (tools if seen.path == "/mcp" else models)(seen)
    async with Tab(browser, color_scheme=scheme, viewport={"width": width, "height": 700}) as tab:
        page = await start(tab, server)
        await page.add_script_tag(path=ROOT / "node_modules/axe-core/axe.min.js")
        await press(page, "Settings", "Connect")
        await inspect(tab, "Connect a model")
        await page.get_by_label("API key").fill(KEY)
        await press(page, "Connect")
        await page.get_by_role("option", name="small").click()
        await inspect(tab, "Choose a model")
        await press(page, "Test and use")
        await inspect(tab, "You're connected")
        await store(tab, name=MARKUP * 3, headers={"X-Key": KEY})
        await press(page, "All profiles")
        await inspect(tab, "Profiles")
        await press(page, "Edit", "List models")
        await page.get_by_text("Advanced").click()
        await inspect(tab, "Edit profile")
        for button, title in [("Import", "Import settings"), ("Export", "Export settings")]:
            await press(page, "Cancel", button)
            await inspect(tab, title)
        await press(page, "Cancel", "Delete")
        await inspect(tab, f"Delete {MARKUP * 3}?")

        await tab.run("agent.openMcpPanel()")
        await page.get_by_label("Address").fill("https://tools.test/mcp")
        await press(page, "Add a header")
        await expect(page.get_by_label("Header", exact=True)).to_be_focused()
        await inspect(tab, "Add an MCP server")
        await press(page, "Save and test")
        await inspect(tab, "tools.test")
        await press(page, "All servers")
        await inspect(tab, "MCP servers")
        await press(page, "Close")
        await expect(page.locator("dialog")).to_have_count(0)
        assert not tab.errors


async def test_an_error_in_the_fold_opens_it_and_takes_the_focus(tab, server):
    page = await start(tab, server)
    await store(tab)
    await press(page, "Settings", "Edit")
    await page.get_by_text("Advanced").click()
    await page.get_by_label("Temperature").fill("warm")
    for _ in range(2):
        await page.get_by_text("Advanced").click()
        await press(page, "Save")
        await expect(page.get_by_label("Temperature")).to_be_focused()
        await expect(page.get_by_role("alert")).to_contain_text("Temperature")
    await page.keyboard.press("Control+A")
    await page.keyboard.type("0.5\n")
    await expect(page.get_by_role("status")).to_have_text("Saved Work.")
    saved = await tab.run("return agent.loadProfile('work')")
    assert (saved["temperature"], saved["apiKey"]) == (0.5, KEY)


async def test_an_export_is_a_file_that_imports_again(tab, server):
    page = await start(tab, server)
    await store(tab, name="Büro 100% #1")
    await press(page, "Settings", "Export")
    await titled(page, "Export settings")
    async with page.expect_download() as download:
        await press(page, "Export")
    file = await (await download.value).path()
    assert json.loads(file.read_bytes())["profiles"]["work"]["apiKey"] == ""
    await press(page, "Delete")
    await titled(page, "Delete Büro 100% #1?")
    await press(page, "Delete", "Import")
    await page.get_by_label("Settings file").set_input_files(file)
    await press(page, "Import")
    await expect(page.get_by_role("heading", level=3)).to_have_text("Büro 100% #1")


async def test_an_app_restyles_and_rewords_the_panel_under_a_strict_policy(tab, server):
    tab.site.headers["content-security-policy"] = (
        "style-src 'self'; require-trusted-types-for 'script'"
    )
    tab.site.files["/app.css"] = ".mine { background: rgb(1, 2, 3) } label { font-weight: 100 }"
    page = await start(tab, server, dialogClass="mine too", strings={"apiKey": "Clave"})
    await page.add_style_tag(url="/app.css")
    await press(page, "Settings")
    await expect(page.locator("dialog.too")).to_have_css("background-color", "rgb(1, 2, 3)")
    await expect(page.get_by_text("Clave")).to_have_css("font-weight", "100")
    await expect(page.locator(".caj-controls")).to_have_css("display", "flex")
    selectors = await tab.run(
        """const all = (rules = []) => [...rules].flatMap((r) => r.selectorText ?? all(r.cssRules));
        return all(document.adoptedStyleSheets[0].cssRules)"""
    )
    assert selectors and all(re.fullmatch(r":where\(.*\)(::[\w-]+)?", s) for s in selectors)


async def test_closing_stops_a_request_and_leaves_nothing_behind(tab, server):
    server.always = Response(end="hang")
    page = await start(tab, server)
    await store(tab)
    await press(page, "Settings", "Edit", "Test connection")
    await expect(page.get_by_role("status")).to_have_text("Testing small…")
    async with page.expect_event("requestfailed"):
        await page.keyboard.press("Escape")
    left = await tab.run(
        """const dialogs = [];
        for (let count = 0; count < 20; count++) {
            agent.openConfigPanel();
            dialogs.push(new WeakRef(document.querySelector("dialog")));
        }
        document.querySelector("dialog").close();
        for (let count = 0; count < 5; count++) {
            await new Promise((resolve) => setTimeout(resolve, 20));
            await gc({type: "major", execution: "async"});
        }
        return [document.body.children.length, document.adoptedStyleSheets.length,
            dialogs.slice(0, -1).filter((dialog) => dialog.deref()).length]"""
    )
    assert left == [1, 1, 0]

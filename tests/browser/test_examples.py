import json
import subprocess
import sys
import threading

import pytest
from playwright.async_api import expect

from tests.panels.user import provider
from tests.support.browser import ROOT, allow_cors
from tests.support.server import KEY, plain, sse
from tests.support.wires import CHAT

BOOKING = {
    "name": "Ada Lovelace",
    "email": "ada@example.com",
    "date": "2031-01-10",
    "time": "19:30",
    "guests": 4,
    "seating": "terrace",
    "diets": None,
    "highChair": True,
}


@pytest.fixture
def page(tab, server):
    allow_cors(server).always = provider(["small"])
    tab.site.folders["/examples/"] = ROOT / "examples"
    return tab.page


async def connect(page, server):
    """The first run, with the server's address typed in."""
    await page.get_by_label("Provider").select_option("openai-compatible")
    await page.get_by_label("Address").fill(f"{server.url}/v1")
    await page.get_by_label("API key").fill(KEY)
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Done").click()


async def problems(page):
    await page.add_script_tag(path=ROOT / "node_modules/axe-core/axe.min.js")
    return await page.evaluate("async () => (await axe.run()).violations.map((v) => v.id)")


def stalled(text):
    return sse([*CHAT.unfinished(text), threading.Event()], end="hang")


async def test_the_chat_streams_calls_its_tool_and_stops(tab, page, server):
    async def send(text):
        await page.get_by_label("Message").fill(text)
        await page.get_by_role("button", name="Send").click()

    await tab.open("/examples/chat/")
    await send("Written before there was a model")
    await connect(page, server)
    await expect(page.locator(".assistant")).to_have_text("Hello there")

    call = ("c1", "current_time", {"timeZone": "Asia/Tokyo"})
    server.answer(CHAT.reply(calls=[call]), CHAT.reply("<b>Late</b>"))
    await send("What time is it in Tokyo?")
    await expect(page.locator(".assistant").last).to_have_text("<b>Late</b>")
    await expect(page.locator(".aside")).to_contain_text("current_time")
    assert "GMT+9" in CHAT.results(server.requests[-1].json)[0]

    server.answer(stalled("Once upon"), plain({"error": {"message": "Out of order"}}, 400))
    await send("A story")
    await expect(page.locator(".assistant").last).to_have_text("Once upon")
    await page.get_by_role("button", name="Stop").click()
    await send("Again")
    await expect(page.locator(".error")).to_contain_text("Out of order")
    await expect(page.get_by_label("Message")).to_have_value("Again")
    assert await problems(page) == []

    await page.get_by_role("button", name="New chat").click()
    await send("Anew")
    await expect(page.get_by_role("log").locator("p")).to_have_text(["Anew", "Hello there"])
    assert CHAT.said(server.requests[-1].json) == [("user", "Anew")]


async def test_the_form_is_filled_from_one_sentence(tab, page, server):
    await tab.open("/examples/form/")
    await page.get_by_label("Diets and allergies").fill("No nuts")
    await page.get_by_role("button", name="Fill in the form").click()
    answers = [CHAT.reply(json.dumps(BOOKING | misfit)) for misfit in ({"time": "25:30"}, {})]
    server.answer(server.always, server.always, *answers)
    await connect(page, server)
    await expect(page.get_by_role("status")).to_contain_text("Filled in 7 of 8")
    read = "return Object.fromEntries(new FormData(booking))"
    assert await tab.run(read) == BOOKING | {"guests": "4", "diets": "No nuts", "highChair": "on"}
    assert await problems(page) == []
    await page.get_by_role("button", name="Undo").click()
    assert set((await tab.run(read)).values()) == {"", "No nuts"}


async def test_the_python_page_streams_and_stops(tab, page, server, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    tab.site.folders["/build/python/"] = tmp_path
    await tab.open("/examples/pyscript/")
    await page.get_by_role("button", name="Rewrite").click(timeout=90_000)
    await connect(page, server)
    server.answer(stalled("Dear all"))
    await page.get_by_label("Tone").select_option("Formal")
    await page.get_by_role("button", name="Rewrite").click()
    await expect(page.locator("#result")).to_have_text("Dear all")
    assert "Formal" in CHAT.system(server.requests[-1].json)
    await page.get_by_role("button", name="Stop").click()
    await page.get_by_role("button", name="Rewrite").click()
    await expect(page.locator("#result")).to_have_text("Hello there")
    assert await problems(page) == []

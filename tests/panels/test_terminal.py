"""The terminal view, on a pty of 80 by 24."""

import json
import sys
import termios

import pytest

from clientagent import create_agent
from tests.panels.user import mcp_server, provider
from tests.support.browser import ROOT
from tests.support.server import KEY, Response
from tests.support.terminal import CTRL_C, DOWN, ENTER, ESCAPE, LEFT, TAB, UP, Terminal

pytestmark = pytest.mark.native

MODELS = [f"{maker}/{size}-{n}" for maker in ("acme", "beta") for size in "sml" for n in range(50)]
# The presets' own addresses are reached only through a fake transport.
IN_A_LOOP = """
import asyncio, webbrowser, clientagent
from tests.panels.user import provider
from tests.support.server import Fake

async def main():
    fake = Fake()
    fake.always = provider(["small", "large"], key=None)
    webbrowser.open = lambda url: False
    agent = clientagent.create_agent(transport=fake)
    agent.open_config_panel()
    print("Then:", agent.get_active_profile().model, (await agent.ask("Hi")).text)

asyncio.run(main())
"""


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def steps(terminal, *pairs):
    """Keys to type, then the text that they bring up, and so on."""
    for keys, expected in zip(pairs[::2], pairs[1::2], strict=True):
        terminal.type(keys)
        terminal.wait_for(expected)


def to_the_key(terminal, server):
    steps(terminal, "", "Connect a model", f"{UP}another{ENTER}", "> Address")
    steps(terminal, f"{server.url}/v1{DOWN}", "> API key")


def stored(server, *ids):
    agent = create_agent()
    for id in ids:
        agent.save_profile(id, server.profile(model="small"))
    agent.set_active_profile(ids[0])
    return agent


def test_a_wrong_key_is_replaced_and_a_model_is_found_by_searching(server):
    server.always = provider(MODELS)
    with Terminal("config") as terminal:
        to_the_key(terminal, server)
        steps(terminal, "sk-wrong", "•" * 8, ENTER, "Incorrect API key")
        steps(terminal, pasted(f" {KEY}\r\n"), "•" * len(KEY), ENTER, "1/300")
        steps(terminal, "beta m-4", "1/12", DOWN, "> beta/m-40", ENTER, "You're connected")
        terminal.type(ENTER)
        assert terminal.wait() == 0
    assert "sk-" not in terminal.raw
    active = create_agent().get_active_profile()
    assert (active.model, active.api_key) == ("beta/m-40", KEY)


def test_a_name_that_is_only_part_of_listed_ones_can_be_used_as_typed(server):
    server.answer(provider(["small-1", "small-2"])).always = provider(["small"])
    with Terminal("config") as terminal:
        to_the_key(terminal, server)
        steps(terminal, KEY + ENTER, "small-2", f"small{DOWN * 2}", "> Use “small” as typed")
        steps(terminal, ENTER, "small answered")


def test_what_a_server_says_is_shown_as_text_and_a_slow_test_can_be_stopped(server):
    server.answer(provider(["a\x1b]0;title\x07\x9b2J\u202e", "b\nFake line"]))
    server.always = Response(end="hang")
    with Terminal("config") as terminal:
        to_the_key(terminal, server)
        steps(terminal, KEY + ENTER, r"a\x1b]0;title\x07\x9b2J\u202e", "", "b↵Fake line")
        steps(terminal, "slow" + ENTER, "Testing slow")
        terminal.wait_for(lambda: len(server.requests) == 2)
        steps(terminal, ESCAPE, lambda: "Stop" not in terminal.visible and not server.open)
        steps(terminal, ESCAPE, "Connect a model")
    assert not {"\x07", "\x9b", "\u202e"} & set(terminal.raw)


def test_ctrl_c_in_mid_request_restores_the_terminal_and_saves_nothing(server):
    server.always = Response(end="hang")
    with Terminal("config") as terminal:
        to_the_key(terminal, server)
        steps(terminal, KEY + ENTER, "Stop")
        terminal.type(CTRL_C)
        assert terminal.wait() == 130
        modes = termios.tcgetattr(terminal.process.child_fd)[3]
    assert modes & termios.ECHO and modes & termios.ICANON
    assert terminal.visible == "" and not terminal.screen.cursor.hidden
    assert create_agent().list_profiles() == []


def test_it_blocks_inside_a_running_loop_and_shows_a_sign_in_address_if_no_browser_opens():
    command = (sys.executable, "-c", IN_A_LOOP)
    with Terminal(command=command, env={"PYTHONPATH": str(ROOT)}) as terminal:
        steps(terminal, "", "Connect a model", DOWN * 3 + ENTER, "open this address: https://")
        terminal.wait_for("Finish signing in")
        assert "open this address: https://" in terminal.visible
        steps(terminal, ESCAPE, "[ Connect ]", DOWN + ENTER, "> large (Ollama)")
        steps(terminal, "small oll" + ENTER, "You're connected")
        terminal.type(ENTER)
        assert terminal.wait() == 0
    assert "Then: small Hello there" in terminal.text


def test_an_edit_keeps_the_key_and_a_fault_in_the_fold_is_brought_into_view(server):
    agent = stored(server, "work")
    with Terminal("config") as terminal:
        steps(terminal, "", "Profiles", ENTER, "Edit profile", " é" + UP * 2 + ENTER, "▾ Advanced")
        steps(terminal, f"{DOWN}Be\nbrief{DOWN}hot{UP * 2}{ENTER}", "▸ Advanced")
        steps(terminal, DOWN + ENTER, "> Temperature", "\x150.5" + DOWN * 3 + ENTER, "> Header")
        steps(terminal, f"X-Team{TAB}s3cret{ENTER}", "Saved work é.")
    assert "s3cret" not in terminal.raw
    work = agent.load_profile("work")
    assert (work.api_key, work.temperature, work.system_prompt) == (KEY, 0.5, "Be\nbrief")
    assert work.headers == {"X-Team": "s3cret"}


def test_typing_in_a_fresh_list_of_models_searches_and_does_not_add_to_the_name(server):
    server.always = provider(["small", "large"])
    agent = stored(server, "work")
    with Terminal("config") as terminal:
        steps(terminal, "", "Profiles", ENTER, "Edit profile", UP * 3 + ENTER, "> small")
        steps(terminal, "lar" + ENTER + UP + ENTER, "Saved work.")
    assert agent.load_profile("work").model == "large"


def test_a_long_list_scrolls_and_deleting_asks_first(server):
    agent = stored(server, *(f"p{n:02}" for n in range(12)))
    with Terminal("config") as terminal:
        steps(terminal, "", "p00", DOWN * 11, "p11", TAB * 3 + ENTER, "Delete p11?")
        steps(terminal, ENTER, "Profiles", UP * 2 + TAB * 3 + ENTER, "Delete p11?")
        steps(terminal, TAB + ENTER, "Deleted p11.")
    assert len(agent.list_profiles()) == 11


def test_an_export_is_private_overwrites_nothing_and_imports_again(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (earlier := tmp_path / "clientagent-settings.json").write_text("mine")
    agent, file = stored(server, "work"), tmp_path / "clientagent-settings-2.json"
    with Terminal("config") as terminal:
        steps(terminal, "", "Profiles", UP + LEFT * 2 + ENTER, "[ ] Include keys")
        steps(terminal, " ", "[x]", DOWN + ENTER, "Wrote")
        assert KEY in file.read_text() and file.stat().st_mode & 0o077 == 0
        file.write_text("\ufeff" + file.read_text().replace("work", "again"), newline="\r\n")
        steps(terminal, UP + LEFT * 3 + ENTER, "> Settings file")
        steps(terminal, "lost" + ENTER, "There is no file at")
        steps(terminal, f"\x15'{file.name}' {ENTER}", "Imported. Profiles: 1")
    assert KEY not in terminal.raw and earlier.read_text() == "mine"
    assert agent.load_profile("again").api_key == KEY


def test_an_mcp_server_is_added_and_one_of_its_tools_is_turned_off(server):
    server.always = mcp_server("read", "write")
    agent = stored(server, "work")
    with Terminal("config", "--mcp") as terminal:
        steps(terminal, "", "> Address", f"{server.url}/mcp{DOWN}notes{ENTER}", "[x] write")
        steps(terminal, DOWN * 2 + " ", "[ ] write")
        terminal.type(ESCAPE)
        assert terminal.wait() == 0
    assert list(agent.load_profile("work").mcp_tools["notes"]) == ["read"]


def test_a_command_longer_than_the_screen_can_be_read_whole_before_it_is_allowed():
    server = {"command": "first", "args": ["x" * 3000, "last"]}
    create_agent().import_mcp_servers(json.dumps({"mcpServers": {"long": server}}))
    with Terminal("config", "--mcp") as terminal:
        steps(terminal, "", "Turn on", ENTER, "> first xxx")
        assert "[ Turn on ]" not in terminal.visible
        steps(terminal, DOWN * 39, "[ Turn on ]", "", "last")

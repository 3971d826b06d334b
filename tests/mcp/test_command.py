"""`clientagent mcp`."""

import json
import re

from click.testing import CliRunner

from clientagent import create_agent
from clientagent.cli import group
from tests.mcp.servers import Guarded, Scripted, answer, consent, plain_server, text
from tests.mcp.test_configs import VS_CODE
from tests.support.server import Server, plain
from tests.support.terminal import CTRL_C, CTRL_D, Terminal
from tests.support.wires import CHAT


def mcp(*args, stdin="", status=0):
    result = CliRunner().invoke(group, ["mcp", *map(str, args)], stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_a_command_is_added_tried_and_removed():
    entry = plain_server()
    mcp(
        "add",
        "s",
        "--env",
        "A=1",
        "--env",
        "B",
        "--",
        entry["command"],
        *entry["args"],
        stdin="2\n",
    )
    assert mcp("list").stdout == f"s\ton\t{entry['command']}\n"
    assert mcp("tools", "s").stdout.startswith("echo\npid\n")
    assert json.loads(mcp("call", "s", "env").stdout).items() >= {"A": "1", "B": "2"}.items()
    assert json.loads(mcp("call", "s", "echo", "-", stdin='{"n": 1}').stdout)["n"] == 1
    assert "not valid JSON" in mcp("call", "s", "echo", "{n: 1}", status=1).stderr
    assert "The disk is on fire" in mcp("call", "s", "die", status=1).stderr
    assert "already" in mcp("add", "s", "x", status=1).stderr
    mcp("disable", "s")
    assert "disabled" in mcp("tools", "s", status=1).stderr
    mcp("remove", "s")
    assert "not found" in mcp("remove", "s", status=1).stderr


def test_a_headers_value_is_no_argument_and_a_result_stays_text(server):
    scripted = Scripted(server)
    result = {**text("\x1b[2Jboom"), "isError": True}
    scripted.on["tools/call"] = lambda seen: plain(answer(seen, **result))
    refused = mcp("add", "s", scripted.url, "--header", "X-Key: secret", status=1)
    assert "secret" not in refused.output
    mcp("add", "s", scripted.url, "--header", "X-Key", stdin="secret\n")
    assert mcp("call", "s", "echo", status=1).stderr == "\\x1b[2Jboom\n"
    assert json.loads(mcp("call", "s", "echo", "--json", status=1).stdout) == result
    assert server.requests[-1].headers["x-key"] == "secret"
    result["isError"] = False
    assert mcp("call", "s", "echo").stdout == "\x1b[2Jboom\n"


def test_login_and_logout(server, monkeypatch):
    monkeypatch.setattr("webbrowser.open", consent)
    mcp("add", "s", Guarded(server).url)
    assert "mcp login" in mcp("tools", "s", status=1).stderr
    assert re.search(r"/authorization\?.*\nSigned in", mcp("login", "s").stderr)
    assert "signed in" in mcp("list").stdout and mcp("tools", "s").stdout == "echo\n"
    mcp("logout", "s")
    mcp("tools", "s", status=1)


def test_an_imported_command_is_shown_before_it_is_on():
    entry = {"command": "npx", "args": ["a b\n\x1b[2K"], "env": {"API_KEY": "k-secret", "X": "y"}}
    imported = mcp("import", "-", stdin=json.dumps({"mcpServers": {"my s": entry}}))
    assert "clientagent mcp enable 'my s'" in imported.stderr
    shown = mcp("enable", "my s", status=1).stderr
    assert "my s runs: API_KEY=[hidden] X=y npx 'a b\\n\\x1b[2K'\n" in shown
    assert "\toff\t" in mcp("list").stdout
    mcp("enable", "my s", "--yes")
    assert "\ton\t" in mcp("list").stdout


def test_an_import_on_a_terminal_asks_for_inputs_and_approval(tmp_path):
    (path := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    path.write_text(VS_CODE, encoding="utf-8")
    with Terminal("mcp", "import", path, columns=200) as terminal:
        terminal.wait_for("key:")
        terminal.enter("typed-secret")
        terminal.wait_for(f"files runs: N=1 npx -y files {tmp_path}\nTurn it on?")
        terminal.enter("y")
        assert terminal.wait() == 0 and "typed-secret" not in terminal.raw
    cafe, files, _ = create_agent().list_mcp_servers()
    assert cafe.headers == {"X-Key": "typed-secret"} and files.enabled


def test_a_servers_question_is_put_on_the_terminal(sdk_url):
    mcp("add", "s", sdk_url + "/mcp")
    with Terminal("mcp", "call", "s", "book") as terminal:
        for shown, typed in [("Answer?", "y"), ("Name", "Ada"), ("Seats", "x"), ("valid int", "4")]:
            terminal.wait_for(shown)
            terminal.enter(typed)
        assert terminal.wait() == 0
        assert "s asks: Who is coming?" in terminal.text and "4 seats for Ada" in terminal.text


def test_a_chat_puts_a_servers_questions_and_goes_on_after_ctrl_c(sdk_url, server):
    mcp("add", "s", sdk_url + "/handshake")
    create_agent().save_profile("work", server.profile(enabled_mcp_servers=["s"]))
    booking = CHAT.reply(calls=[("id", "book", {})])
    server.answer(booking, booking, CHAT.reply("Booked"))
    with Terminal("chat", "-p", "work", "--yes", rows=40) as terminal:
        terminal.wait_for(">")
        terminal.enter("Book")
        terminal.wait_for("Answer?")
        terminal.type(CTRL_C)
        terminal.wait_for("Stopped.")
        terminal.enter("Again")
        terminal.wait_for(lambda: terminal.text.count("Answer?") == 2)
        for typed, shown in [("y", "Name"), ("Ada", "Seats"), ("", "Booked\n\n>")]:
            terminal.enter(typed)
            terminal.wait_for(shown)
        terminal.type(CTRL_D)
        assert terminal.wait() == 0
    assert server.requests[-1].json["messages"][-1]["content"] == "2 seats for Ada"


def test_ask_on_a_terminal_signs_in(server):
    with Server() as guarded:
        mcp("add", "s", Guarded(guarded).url)
        create_agent().save_profile("work", server.profile(enabled_mcp_servers=["s"]))
        server.answer(CHAT.reply("Hello"))
        with Terminal("ask", "-p", "work", "Hi", columns=500, env={"BROWSER": "true"}) as terminal:
            terminal.wait_for("code_challenge_method=S256")
            consent(re.search(r"http\S+", terminal.text)[0])
            assert terminal.wait() == 0 and terminal.text.endswith("Hello")

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from clientagent import create_agent
from tests.support.server import KEY, plain, sse
from tests.support.terminal import COMMAND, CTRL_C, ESCAPE, Terminal, run
from tests.support.wires import CHAT

SCHEMA = {"type": "object", "properties": {"città": {"type": "string"}}, "required": ["città"]}


def asked(server):
    return CHAT.said(server.requests[-1].json)[-1][1]


def start(*args, **streams):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *args], **{**pipes, **streams})


def test_a_pipe_gets_the_exact_text_and_loads_no_terminal_library(provider):
    text = "# Café 😀\r\n\n**bold** \x1b[31m" + "long " * 40 + "\n"
    provider.answer(CHAT.reply(text))
    command = (sys.executable, "-X", "importtime", "-m", "clientagent")
    done = run("ask", "Hi", env={"PYTHONIOENCODING": "ascii"}, command=command)
    assert (done.returncode, done.stdout) == (0, text)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "aiohttp" in loaded
    assert not loaded & {"rich", "prompt_toolkit", "markdown_it", "pygments", "pydantic"}


def test_every_wire_answers(server, wire, invoke):
    create_agent().save_profile("other", server.answer(wire.reply("Paris")).profile(wire))
    assert invoke("ask", "-p", "other", "Capital", "of France?").stdout == "Paris\n"
    assert wire.said(server.requests[0].json) == [("user", "Capital of France?")]


@pytest.mark.parametrize(
    ("words", "stdin", "sent"),
    [
        (["Review"], b"", "Review"),
        (["Review"], b"\xef\xbb\xbf \r\n", "Review"),
        (["Review"], "\ufeffdéjà\r\nvu\r\n".encode(), "Review\n\n[Context]\ndéjà\nvu\n"),
        ([], b"\xef\xbb\xbfWhy?\r\n", "Why?"),
        ([], "Où?\r\n".encode("utf-16"), "Où?"),
    ],
)
def test_piped_input_is_context_or_else_the_prompt(provider, invoke, words, stdin, sent):
    provider.answer(CHAT.reply("Fine"))
    assert invoke("ask", *words, stdin=stdin).exit_code == 0
    assert asked(provider) == sent


@pytest.mark.parametrize("stdin", ["é".encode("cp1252"), "hi".encode("utf-16-le"), b"\x89PNG"])
def test_piped_input_that_is_not_utf8_is_refused(provider, invoke, stdin):
    result = invoke("ask", "Review", stdin=stdin)
    assert (result.exit_code, provider.requests) == (1, [])
    assert "not UTF-8" in result.stderr


def test_piped_input_past_the_limit_is_refused(provider, invoke):
    assert "32 MiB" in invoke("ask", "Review", stdin=b"x" * (32 * 2**20 + 1)).stderr


def test_a_closed_input_is_no_context(provider):
    provider.answer(CHAT.reply("Fine"))
    done = run("ask", "Hi", command=("sh", "-c", 'exec "$@" <&-', "sh", *COMMAND))
    assert (done.stdout, asked(provider)) == ("Fine\n", "Hi")


def test_no_prompt_is_a_usage_error(provider, invoke):
    result = invoke("ask")
    assert result.exit_code == 2
    assert "Give a prompt" in result.stderr


def test_json_has_the_reply_and_its_usage(provider, invoke):
    provider.answer(CHAT.reply("Oui\x9b", reasoning="Hm"))
    output = invoke("ask", "--json", "Hi").stdout
    reply = json.loads(output)
    assert (reply["text"], reply["reasoning"], reply["stop_reason"]) == ("Oui\x9b", "Hm", "end")
    assert reply["usage"].items() >= {"input_tokens": 10, "output_tokens": 5, "cost": None}.items()
    assert "\x9b" not in output


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize(("stop", "told"), [("length", "token limit"), ("refusal", "refused")])
def test_a_reply_that_was_stopped_says_so_on_stderr(provider, invoke, flags, stop, told):
    provider.answer(CHAT.reply("Half", stop=stop))
    result = invoke("ask", *flags, "Hi")
    assert told in result.stderr
    assert "Half" in result.stdout and told not in result.stdout


def test_options_reach_the_request(provider, invoke, tmp_path):
    (tmp_path / "notes.txt").write_bytes("\ufeffcrème\r\n".encode())
    provider.answer(CHAT.reply("Fine"))
    options = ["-m", "big", "-t", "0", "--max-tokens", "7", "--effort", "LOW", "-s", "Rhyme"]
    assert invoke("ask", *options, "-a", tmp_path / "notes.txt", "Hi").exit_code == 0
    body = provider.requests[0].json
    sent = [body[name] for name in ("model", "temperature", "max_tokens", "reasoning_effort")]
    assert sent == ["big", 0, 7, "low"]
    assert CHAT.system(body) == "Rhyme"
    assert "crème" in asked(provider)


def test_a_fallback_takes_over(provider, invoke):
    create_agent().save_profile("spare", provider.profile(model="spare"))
    outage = plain({"error": {"message": "Down"}}, 503, retry_after="3600")
    provider.answer(outage, CHAT.reply("Here"))
    result = invoke("ask", "--fallback", "spare", "Hi")
    assert (result.stdout, provider.requests[-1].json["model"]) == ("Here\n", "spare")
    assert "spare" in result.stderr


def test_a_cost_cap_that_cannot_be_measured_is_an_error(provider, invoke):
    provider.answer(CHAT.reply("Fine"))
    result = invoke("ask", "--cost-cap", "0.01", "Hi")
    assert result.exit_code == 1
    assert "cost" in result.stderr


def test_a_schema_prints_only_the_value_that_fits(provider, invoke, tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps(SCHEMA, ensure_ascii=False), encoding="utf-8-sig")
    provider.answer(CHAT.reply('{"town": 1}'), CHAT.reply('{"città": "Forlì"}'))
    assert json.loads(invoke("ask", "--schema", file, "Where?").stdout) == {"città": "Forlì"}


@pytest.mark.parametrize(("text", "told"), [("{,}", "not valid JSON"), ("[]", "an object")])
def test_a_broken_schema_is_named(provider, invoke, tmp_path, text, told):
    (file := tmp_path / "schema.json").write_text(text)
    result = invoke("ask", "--schema", file, "Where?")
    assert (result.exit_code, provider.requests) == (1, [])
    assert told in result.stderr and "schema.json" in result.stderr


def test_a_failure_has_its_cause_and_remedy_and_no_key(provider, invoke):
    provider.answer(plain({"error": {"message": f"\x1b[2JBad {KEY}"}}, 401))
    result = invoke("ask", "Hi")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "401" in result.stderr and "profiles set" in result.stderr
    assert KEY not in result.stderr and "\x1b" not in result.stderr


def test_with_no_profile_the_error_says_how_to_make_one(invoke):
    result = invoke("ask", "Hi")
    assert result.exit_code == 1
    assert "clientagent config" in result.stderr


def test_a_terminal_with_no_profile_offers_the_panel_and_then_answers(server):
    with Terminal("ask", "Hi") as terminal:
        terminal.wait_for("Set one up now?")
        terminal.enter()
        terminal.wait_for("Connect a model")
        agent = create_agent()
        agent.save_profile("new", server.answer(CHAT.reply("Welcome")).profile())
        agent.set_active_profile("new")
        terminal.type(ESCAPE)
        assert terminal.wait() == 0
    assert terminal.text.endswith("Welcome")


def test_a_reply_that_breaks_off_keeps_its_text_and_fails(provider, invoke):
    provider.answer(sse(CHAT.unfinished("So far"), end="cut"))
    result = invoke("ask", "Hi")
    assert (result.exit_code, result.stdout) == (1, "So far\n")


def test_text_reaches_a_pipe_at_once_and_ctrl_c_stops_it(provider):
    provider.answer(sse(CHAT.unfinished("First"), end="hang"))
    with start("ask", "Hi") as process:
        assert process.stdout.read(5) == b"First"
        process.send_signal(signal.SIGINT)
        assert (process.wait(10), process.stderr.read()) == (130, b"")


def test_a_closed_pipe_ends_the_reply_quietly(provider):
    closed = threading.Event()
    events = CHAT.unfinished("First second")
    provider.answer(sse([*events[:-1], closed, events[-1]], end="hang"))
    with start("ask", "Hi") as process:
        assert process.stdout.read(5) == b"First"
        process.stdout.close()
        closed.set()
        assert (process.wait(10), process.stderr.read()) == (1, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Only Linux has /dev/full.")
def test_a_full_disk_is_an_error(provider):
    provider.answer(CHAT.reply("Fine"))
    with open("/dev/full", "wb") as full, start("ask", "Hi", stdout=full) as process:
        told = process.stderr.read().decode().splitlines()
        assert (process.wait(10), told) == (1, ["Error: No space left on device."])


def test_a_terminal_shows_the_draft_and_ctrl_c_leaves_it_once(provider):
    provider.answer(sse(CHAT.unfinished("# Title\nSome **bold** words"), end="hang"))
    with Terminal("ask", "Hi") as terminal:
        terminal.wait_for("Some bold words")
        terminal.enter("typed meanwhile")
        terminal.type(CTRL_C)
        terminal.wait_for(terminal.process.getecho)
        assert terminal.wait() == 130
    assert terminal.text == "Title\nSome bold words"
    assert terminal.screen.buffer[1][5].bold and not terminal.screen.buffer[1][0].bold


def test_a_reply_taller_than_the_screen_has_each_word_once(provider):
    words = [f"w{n}" for n in range(300)]
    text = (
        " ".join(words[:200])
        + "\n\n```python\n"
        + "\n".join(words[200:250])
        + "\n```\n| a |\n|---|\n"
        + "".join(f"| {word} |\n" for word in words[250:])
    )
    events = CHAT.stream(text)
    paced = [read for n, event in enumerate(events) for read in [event, 0.04][: 1 + (n % 25 == 0)]]
    provider.answer(sse(paced))
    with Terminal("ask", "Hi", rows=8, columns=40) as terminal:
        assert terminal.wait() == 0
    assert [word for word in terminal.text.split() if word.startswith("w")] == words


@pytest.mark.parametrize("flags", [[], ["--raw"]])
def test_a_terminal_shows_escapes_as_text(provider, flags):
    provider.answer(CHAT.reply("a \x1b]0;title\x07 b\rc \u202e &#x202e; \x9b2J"))
    with Terminal("ask", *flags, "Hi") as terminal:
        assert terminal.wait() == 0
    assert r"a \x1b]0;title\x07 b\rc \u202e" in terminal.text
    assert not terminal.screen.title and not {"\u202e", "\x9b"} & set(terminal.raw)

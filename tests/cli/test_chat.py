import json

import pytest

from clientagent import create_agent
from tests.support.server import KEY, plain, sse
from tests.support.terminal import CTRL_C, CTRL_D, ENTER, ESCAPE, Terminal
from tests.support.wires import CHAT

NO_SESSION = {"choices": {"profile": "work", "model": None, "instructions": None}, "session": {}}


@pytest.fixture(autouse=True)
def agreeable(provider):
    provider.always = CHAT.reply("Noted")


def said(server):
    return [text for _, text in CHAT.said(server.requests[-1].json)]


def chats(home):
    return sorted((home / "chats").iterdir())


def test_each_piped_line_is_a_turn(provider, invoke):
    result = invoke("chat", stdin="\ufeffOné\r\n\r\n/etc/hosts?\r\n//help\n/exit\nNever".encode())
    assert (result.exit_code, result.stdout) == (0, "Noted\n" * 3)
    assert said(provider) == ["Oné", "Noted", "/etc/hosts?", "Noted", "/help"]


def test_a_failure_in_a_pipe_ends_the_chat(provider, invoke):
    result = invoke("chat", stdin=b"/nope\nHi")
    assert (result.exit_code, provider.requests) == (1, [])
    assert "/help" in result.stderr


def test_commands_change_the_model_and_attach_once(provider, invoke, tmp_path):
    create_agent().save_profile("other", provider.profile(model="theirs"))
    (file := tmp_path / "my notes.txt").write_text("Buy milk")
    lines = f"/attach '{file}'\nOne\n/model big\nTwo\n/profile other\nThree\n/usage"
    result = invoke("chat", stdin=lines)
    assert [request.json["model"] for request in provider.requests] == ["m", "big", "theirs"]
    assert "".join(said(provider)).count("Buy milk") == 1
    assert "Tokens in: 30" in result.stderr


def test_continue_goes_on_with_the_same_profile_from_a_private_file(provider, invoke, home):
    create_agent().save_profile("other", provider.profile(model="theirs"))
    invoke("chat", "-p", "other", "-s", "Rhyme", stdin=b"One\nTwo")
    invoke("chat", "--continue", stdin=b"Three")
    assert said(provider) == ["One", "Noted", "Two", "Noted", "Three"]
    assert provider.requests[-1].json["model"] == "theirs"
    assert CHAT.system(provider.requests[-1].json) == "Rhyme"
    [file] = chats(home)
    assert file.stat().st_mode & 0o777 == 0o600
    assert KEY not in file.read_text()


def test_a_new_chat_leaves_the_old_ones(provider, invoke, home):
    invoke("chat", stdin=b"One\n/clear\nTwo")
    assert said(provider) == ["Two"]
    invoke("chat", stdin=b"Three")
    invoke("chat", "--no-save", stdin=b"Four")
    saved = [json.dumps(json.loads(file.read_text())["session"]) for file in chats(home)]
    assert len(saved) == 3
    assert all(word in text for word, text in zip(["One", "Two", "Three"], saved, strict=True))


@pytest.mark.parametrize("content", ["{", "[]", json.dumps(NO_SESSION)])
def test_an_unreadable_chat_is_named_and_kept(provider, invoke, home, content):
    invoke("chat", stdin=b"One")
    [file] = chats(home)
    file.write_text(content)
    result = invoke("chat", "-c", stdin=b"Two")
    assert result.exit_code == 1 and file.name in result.stderr
    assert (chats(home), file.read_text()) == ([file], content)


def test_there_may_be_nothing_to_continue(invoke):
    assert "no saved chat" in invoke("chat", "-c").stderr


def test_two_that_continue_one_chat_both_keep_their_turns(provider, invoke, home):
    invoke("chat", stdin=b"Start")
    with Terminal("chat", "-c") as terminal:
        terminal.wait_for("You last wrote: Start")
        invoke("chat", "-c", stdin=b"Left")
        terminal.enter("Right")
        terminal.enter("/exit")
        assert terminal.wait() == 0
    left, right = (file.read_text() for file in chats(home))
    assert "Start" in left and "Left" in left and "Start" in right and "Right" in right


def test_ctrl_c_and_failures_end_a_turn_and_not_the_chat(provider):
    provider.answer(
        CHAT.reply("Noted"),
        sse(CHAT.unfinished("Endless"), end="hang"),
        plain({"error": {"message": "Nope"}}, 400),
    )
    with Terminal("chat") as terminal:

        def after(text):
            terminal.wait_for(lambda: text in terminal.visible and terminal.visible.endswith(">"))

        after("Talking to work")
        terminal.enter(f"One{ESCAPE}{ENTER}more")
        after("Noted")
        terminal.enter("Two")
        terminal.wait_for("Endless")
        terminal.type(CTRL_C)
        after("Stopped")
        terminal.enter("Three")
        after("Nope")
        terminal.type("Never mind" + CTRL_C)
        after("Never mind")
        terminal.enter("Four")
        terminal.wait_for(lambda: terminal.text.count("Noted") == 2)
        after("Four")
        terminal.type(CTRL_D)
        assert terminal.wait() == 0
    assert said(provider) == ["One\nmore", "Noted", "Four"]

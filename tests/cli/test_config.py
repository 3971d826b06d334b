import pytest

from clientagent import InputError, create_agent
from tests.panels.test_terminal import steps, to_the_key
from tests.panels.user import provider
from tests.support.server import KEY
from tests.support.terminal import ENTER, ESCAPE, Terminal

pytestmark = pytest.mark.native


def test_ask_with_no_profile_offers_the_panel_and_then_answers(server):
    server.always = provider(["small"])
    with Terminal("ask", "Hi") as terminal:
        steps(terminal, "", "Set one up now?")
        terminal.type(ENTER)
        to_the_key(terminal, server)
        steps(terminal, KEY + ENTER, "You're connected")
        terminal.type(ENTER)
        assert terminal.wait() == 0
    assert terminal.visible.endswith("Hello there") and "connected" not in terminal.visible


def test_leaving_the_panel_says_which_profile_is_active(server):
    create_agent().save_profile("work", server.profile())
    create_agent().set_active_profile("work")
    with Terminal("config") as terminal:
        terminal.wait_for("Profiles")
        terminal.type(ESCAPE)
        assert terminal.wait() == 0
    assert terminal.visible.startswith("The active profile is work (m).")


@pytest.mark.parametrize(("args", "instead"), [((), "profiles"), (("--mcp",), "mcp")])
def test_in_a_pipe_it_names_the_command_for_scripts(invoke, args, instead):
    result = invoke("config", *args)
    assert result.exit_code == 1 and f"`clientagent {instead}`" in result.stderr


def test_a_program_with_no_terminal_gets_an_error(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="clientagent profiles"):
        create_agent().open_config_panel()

import pytest
from click.testing import CliRunner

from clientagent import cli, create_agent


@pytest.fixture
def invoke():
    """Runs the command in this process, as if in a pipe. That saves a start of Python."""

    def invoke(*args, stdin=b""):
        return CliRunner().invoke(cli.group, list(map(str, args)), stdin, catch_exceptions=False)

    return invoke


@pytest.fixture
def provider(server):
    """The scripted server, as the active profile `work`."""
    agent = create_agent()
    agent.save_profile("work", server.profile())
    agent.set_active_profile("work")
    return server

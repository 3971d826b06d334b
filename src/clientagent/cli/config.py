"""`clientagent config`: the settings panels, in the terminal."""

import click

from clientagent import create_agent
from clientagent.cli.console import note, safe_line


@click.command()
@click.option("--mcp", is_flag=True, help="Set up MCP servers in place of profiles.")
def command(mcp: bool) -> None:
    """Connect a model, or change your profiles, in a form."""
    with create_agent() as agent:
        if mcp:
            agent.open_mcp_panel()
            return
        agent.open_config_panel()
        if (active := agent.get_active_profile()) is None:
            note("No profile is active.")
        else:
            note(safe_line(f"The active profile is {active.name} ({active.model})."))
            note('Try it: clientagent ask "Say hello"')

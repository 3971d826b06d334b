"""`clientagent doctor`: whether a profile works, and if not, why."""

import click

from clientagent import create_agent, run_sync
from clientagent.cli.console import print_json, print_remedy, safe
from clientagent.cli.options import profile_option


@click.command("doctor")
@profile_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(profile: str | None, as_json: bool) -> None:
    """Test a profile's connection, key and model.

    It spends a few tokens at most, and exits with 1 if something is wrong.
    """
    with create_agent() as agent:
        found = run_sync(agent.check(profile))
    if as_json:
        print_json({"ok": found.ok, "cause": found.cause, "message": found.message})
    else:
        click.secho(safe(str(found)), fg="green" if found.ok else "red")
        print_remedy(found.cause)
    if not found.ok:
        raise SystemExit(1)

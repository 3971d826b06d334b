"""`clientagent models`: the names that a provider knows."""

import click

from clientagent import create_agent, run_sync
from clientagent.cli.console import note, print_json, print_table


@click.command("models")
@click.argument("words", nargs=-1, metavar="[SEARCH]")
@click.option(
    "-p", "--profile", help="A profile's id or a provider. The default is the active one."
)
@click.option("--local", is_flag=True, help="Look for Ollama, LM Studio and the like instead.")
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def command(words: tuple[str, ...], profile: str | None, local: bool, as_json: bool) -> None:
    """List a provider's models.

    With SEARCH, only those that have each of its words.
    """
    if local and profile:
        raise click.UsageError("Give either --local or --profile.")
    with create_agent() as agent:
        if local:
            running = run_sync(agent.find_local_models())
            found = [(f"{each.provider}/{each.model}", each.name) for each in running]
        else:
            found = [(model.id, model.name) for model in run_sync(agent.list_models(profile))]
    wanted = " ".join(words).casefold().split()
    rows = [row for row in found if all(word in " ".join(row).casefold() for word in wanted)]
    if as_json:
        print_json([{"id": id, "name": name} for id, name in rows])
    elif rows:
        print_table([(id, "" if name == id else name) for id, name in rows])
    elif found:
        note(f"None of the {len(found)} models matches.")
    else:
        note("No local server has a model." if local else "The provider lists no models.")

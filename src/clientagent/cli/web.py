"""`clientagent web`: the chat example, served on loopback or written out as a static site."""

import json
from pathlib import Path

import click

from clientagent import Profile, create_agent
from clientagent.cli.console import interactive, note, open_page
from clientagent.errors import InputError
from clientagent.providers.presets import preset_for


@click.command("web")
@click.option(
    "-p",
    "--profile",
    help="Start the page with this profile or PROVIDER/MODEL, but never with its key. "
    "local/MODEL runs the embedded model for the page.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8642, if it is free.")
@click.option("--open/--no-open", "opening", default=None, help="Open the page in a browser.")
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the site into this folder instead.",
)
def command(
    profile: str | None, port: int | None, opening: bool | None, folder: Path | None
) -> None:
    """Serve a chat page on this computer.

    The first run builds the page's runtime, which needs Node 20 or newer.
    """
    from clientagent.cli import web_site

    starter = create_agent(profile).get_active_profile() if profile else None
    embedded = None
    if starter and preset_for(starter.provider).embedded and not starter.base_url:
        embedded = starter
    if embedded and folder:
        raise InputError(
            "A static site can't run the embedded model. Leave out --export, or leave out -p."
        )
    files = web_site.build()
    if starter:
        files["profile.json"] = _for_page(starter.without_secrets())
    if folder:
        web_site.export(files, folder.expanduser())
        note(f"Wrote the site to {folder}. Any static web server can host it.")
        return

    with web_site.listen(files, port) as server:
        if embedded:
            from clientagent.hosts.native.local import serve

            served = serve(embedded.model, origin=server.origin)
            # This key is made for the run, and opens nothing but the embedded model.
            files["profile.json"] = _for_page(
                embedded.without_secrets(),
                provider="llama.cpp",
                baseURL=served.base_url,
                apiKey=served.api_key,
            )
            server.one_origin = True
        click.echo(f"{server.origin}/")
        note("Serving the chat page there, to this computer only. Ctrl-C stops it.")
        if interactive() if opening is None else opening:
            open_page(server.origin)
        server.serve_forever()


def _for_page(profile: Profile, **changes: str) -> bytes:
    """The page has none of this computer's MCP servers, variables or keychain."""
    entry = profile.to_json()
    shared = ("id", "name", "provider", "providerType", "baseURL", "model", "systemPrompt")
    kept = {name: entry[name] for name in (*shared, "temperature", "maxTokens")}
    return json.dumps(kept | changes, indent=2).encode()

"""`clientagent mcp`: the stored MCP servers, and their tools."""

import asyncio
import os
import shlex
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from clientagent import Agent, InputError, McpServer, create_agent, urls
from clientagent.cli.console import interactive, note, print_json, print_table, safe, safe_line
from clientagent.cli.inputs import json_object, piped_text, read_secret, read_text
from clientagent.cli.questions import mcp_options
from clientagent.servers import VARIABLE

if TYPE_CHECKING:
    from clientagent.mcp import McpProgress

_as_json = click.option("--json", "as_json", is_flag=True, help="Print the server's own JSON.")


@click.group("mcp", invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Add, import, try and sign in to MCP servers."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
def list_() -> None:
    """List the servers. Arguments are left out, since they may hold keys."""
    agent = create_agent()
    rows = [
        (server.id, _state(agent, server), server.command or server.public_url)
        for server in agent.list_mcp_servers()
    ]
    if not rows:
        note("There is no server yet. Run `clientagent mcp add` or `clientagent mcp import`.")
    print_table(rows, ("ID", "STATE", "ADDRESS OR COMMAND"))


@command.command()
@click.argument("id")
@click.argument("where", nargs=-1, required=True, metavar="URL | -- COMMAND...")
@click.option(
    "--header",
    multiple=True,
    metavar="NAME",
    help="Send this header. Its value is asked for or piped in, or given as 'NAME: ${VARIABLE}'.",
)
@click.option(
    "--env", multiple=True, metavar="NAME[=VALUE]", help="Set this for the command, or ask for it."
)
@click.option("--cwd", metavar="DIR", help="Run the command in this folder.")
@click.option("--client-id", help="Sign in as this OAuth client, which you have registered.")
@click.option("--client-secret", is_flag=True, help="Ask for that client's secret.")
@click.option("--scope", help="The OAuth scopes to ask for, in place of the server's choice.")
def add(
    id: str, where: tuple[str, ...], header: tuple[str, ...], env: tuple[str, ...], **fields: Any
) -> None:
    """Add a server.

    \b
      clientagent mcp add docs https://example.com/mcp
      clientagent mcp add notes -- python notes_server.py
    """
    agent = create_agent()
    if agent.load_mcp_server(id):
        raise InputError(f"There is a server {id!r} already. Remove it, or choose another id.")
    if "://" not in where[0]:
        fields |= {"command": where[0], "args": where[1:]}
        if header:
            raise InputError("--header needs a URL, which starts with https:// or http://.")
    elif len(where) > 1 or env or fields["cwd"]:
        raise InputError("A URL takes no arguments, --env or --cwd.")
    else:
        fields["url"] = where[0]
    if any(":" in item and not VARIABLE.search(item) for item in header):
        raise InputError(
            "Other programs can see arguments. Give --header NAME alone, and type or pipe in its "
            "value, or name a variable, as in 'Authorization: Bearer ${TOKEN}'."
        )
    fields["headers"], fields["env"] = _pairs(header, ":"), _pairs(env, "=")
    fields["client_secret"] = read_secret("Client secret") if fields["client_secret"] else ""
    if fields["cwd"]:
        fields["cwd"] = os.path.abspath(os.path.expanduser(fields["cwd"]))
    elif any(not os.path.isabs(word) and os.path.exists(word) for word in where):
        # Its relative paths must mean the same wherever it is started from later.
        fields["cwd"] = os.getcwd()
    id = shlex.quote(agent.save_mcp_server(id, fields).id)
    note(f"Added. Try it: clientagent mcp tools {id}")
    note(f"Give its tools to a model: clientagent profiles set PROFILE --mcp {id}")


@command.command()
@click.argument("id")
@_as_json
def tools(id: str, as_json: bool) -> None:
    """List a server's tools."""
    with create_agent(**mcp_options()) as agent:
        found = asyncio.run(agent.list_mcp_tools(id))
    if as_json:
        print_json([tool.raw for tool in found])
    elif found:
        print_table([(tool.name, tool.description.strip().partition("\n")[0]) for tool in found])
    else:
        note("The server has no tools.")


@command.command()
@click.argument("id")
@click.argument("tool")
@click.argument("arguments", required=False)
@_as_json
def call(id: str, tool: str, arguments: str | None, as_json: bool) -> None:
    """Run a tool. ARGUMENTS is a JSON object, or - to read one from piped input.

    \b
      clientagent mcp call docs search '{"query": "pipes"}'
    """
    given = json_object(piped_text() if arguments == "-" else arguments or "{}", "ARGUMENTS")
    with create_agent(**mcp_options()) as agent:
        result = asyncio.run(agent.call_mcp_tool(id, tool, given, on_progress=_show_progress))
    if as_json:
        print_json(result.result)
    else:
        exact = not (result.is_error or sys.stdout.isatty())
        click.echo(result.text if exact else safe(result.text), err=result.is_error, color=True)
        if any("text" not in block and block.get("type") != "resource" for block in result.content):
            note("The result has more than text. --json prints all of it.")
    if result.is_error:
        sys.exit(1)


@command.command()
@click.argument("id")
@click.option("--port", type=click.IntRange(1, 65535), help="The port of the redirect's address.")
def login(id: str, port: int | None) -> None:
    """Sign in to a server in your browser."""
    redirect_uri = f"http://127.0.0.1:{port}/callback" if port else None
    with create_agent(**mcp_options() | {"redirect_uri": redirect_uri}) as agent:
        asyncio.run(agent.login_mcp(id))
    note("Signed in.")


@command.command()
@click.argument("id")
def logout(id: str) -> None:
    """Forget the sign-in to a server."""
    agent = create_agent()
    was_signed_in = agent.logout_mcp(agent._stored_server(id).id)
    note("Signed out." if was_signed_in else "You were not signed in.")


@command.command()
@click.argument("id")
@click.option("-y", "--yes", is_flag=True, help="Don't ask.")
def enable(id: str, yes: bool) -> None:
    """Show what a server runs or is sent, and turn it on."""
    agent = create_agent()
    server = agent._stored_server(id)
    _describe(server)
    if not yes and (server.command or server.unapproved_env):
        if not interactive():
            raise InputError("Nothing was changed. If you trust this, run it again with --yes.")
        click.confirm("Turn it on?", abort=True, err=True)
    agent.approve_mcp_server(id)
    note("It is on.")


@command.command()
@click.argument("id")
def disable(id: str) -> None:
    """Turn a server off, for every profile."""
    agent = create_agent()
    agent.save_mcp_server(id, replace(agent._stored_server(id), enabled=False))
    note("It is off.")


@command.command()
@click.argument("id")
def remove(id: str) -> None:
    """Remove a server and its sign-in."""
    agent = create_agent()
    if not agent.delete_mcp_server(id):
        agent._stored_server(id)
    note("Removed.")


@command.command("import")
@click.argument("path", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def import_(path: Path) -> None:
    """Add the servers of Claude Desktop's, Cursor's or VS Code's file. - reads piped input."""
    with click.open_file(path, "rb") as file:
        text = read_text(file, "The file")  # type: ignore[arg-type]
    folder = path.absolute().parent
    project = folder.parent if folder.name in (".vscode", ".cursor") else folder
    known = {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}
    known |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}

    @cache
    def value(name: str) -> str | None:
        asks = name.startswith("input:") and interactive()
        return read_secret(safe_line(name.removeprefix("input:"))) if asks else known.get(name)

    agent = create_agent()
    report = agent.import_mcp_servers(text, values=value)
    note(f"Imported: {safe_line(', '.join(report.mcp_servers)) or 'none'}")
    if report.lost_secrets:
        note(f"Changed, so their old secrets are gone: {safe_line(', '.join(report.lost_secrets))}")
    for server in (agent._stored_server(id) for id in report.mcp_servers):
        if server.id in report.disabled_servers or (server.enabled and server.unapproved_env):
            later = f"clientagent mcp enable {safe_line(shlex.quote(server.id))}"
            if interactive():
                _describe(server)
                if click.confirm("Turn it on?", err=True):
                    agent.approve_mcp_server(server.id)
                    continue
            note(f"Not used until you have checked it: {later}")


def _state(agent: Agent, server: McpServer) -> str:
    if not server.enabled or server.unapproved_env:
        return "needs approval" if server.enabled else "off"
    return "signed in" if agent.is_mcp_logged_in(server.id) else "on"


def _describe(server: McpServer) -> None:
    """All that decides what a server does. A variable can load code, so only keys are hidden."""
    settings = [
        f"{name}={'[hidden]' if urls.names_a_secret(name) else shlex.quote(value)}"
        for name, value in server.env.items()
    ]
    run = " ".join([*settings, shlex.join([server.command, *server.args])])
    lines = [f"{server.id} runs: {run}"]
    if server.url:
        lines = [f"{server.id} is at {server.public_url}"]
    if server.cwd:
        lines.append(f"  in the folder {server.cwd}")
    if server.variables:
        lines.append(f"  and is given your environment's {', '.join(server.variables)}")
    click.echo("\n".join(map(safe_line, lines)), err=True)


def _pairs(items: tuple[str, ...], separator: str) -> dict[str, str]:
    parts = (item.partition(separator) for item in items)
    return {name: value if found else read_secret(name) for name, found, value in parts}


def _show_progress(step: "McpProgress") -> None:
    if sys.stderr.isatty():
        total = f"/{step.total}" if step.total else ""
        note(safe_line(f"{step.progress}{total} {step.message}"))

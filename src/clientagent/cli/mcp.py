"""`clientagent mcp`: the stored MCP servers, and their tools."""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from clientagent import Agent, InputError, McpServer, create_agent, run_sync, urls
from clientagent.cli.console import interactive, note, print_json, print_table, safe, safe_line
from clientagent.cli.inputs import piped_text, read_secret, read_text
from clientagent.messages import Json
from clientagent.servers import VARIABLE
from clientagent.wire.jsontext import loads

if TYPE_CHECKING:
    from clientagent.mcp import Elicitation, McpProgress

_KEY_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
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
    rows: list[tuple[str, ...]] = [
        (server.id, _state(agent, server), server.command or urls.public(server.url))
        for server in agent.list_mcp_servers()
    ]
    if not rows:
        note("There is no server yet. Run `clientagent mcp add` or `clientagent mcp import`.")
    elif sys.stdout.isatty():
        rows.insert(0, ("ID", "STATE", "ADDRESS OR COMMAND"))
    print_table(rows)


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
    with _agent() as agent:
        found = run_sync(agent.list_mcp_tools(id))
    if as_json:
        print_json(json.dumps([tool.raw for tool in found], indent=2, ensure_ascii=False))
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
    try:
        given = loads(piped_text() if arguments == "-" else arguments or "{}")
    except ValueError as error:
        raise InputError(f"ARGUMENTS must be JSON, such as '{{\"a\": 1}}': {error}.") from None
    with _agent() as agent:
        result = run_sync(agent.call_mcp_tool(id, tool, given, on_progress=_show_progress))
    if as_json:
        print_json(json.dumps(result.result, indent=2, ensure_ascii=False))
    else:
        click.echo(safe(result.text), err=result.is_error)
        if any("text" not in block and block.get("type") != "resource" for block in result.content):
            note("The result has more than text. --json prints all of it.")
    if result.is_error:
        sys.exit(1)


@command.command()
@click.argument("id")
@click.option("--port", type=click.IntRange(1, 65535), help="The port of the redirect's address.")
def login(id: str, port: int | None) -> None:
    """Sign in to a server in your browser."""
    with _agent(f"http://127.0.0.1:{port}/callback" if port else None) as agent:
        run_sync(agent.login_mcp(id))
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
        f"{name}={'[hidden]' if _KEY_NAME.search(name) else shlex.quote(value)}"
        for name, value in server.env.items()
    ]
    run = " ".join([*settings, shlex.join([server.command, *server.args])])
    lines = [f"{server.id} runs: {run}"]
    if server.url:
        lines = [f"{server.id} is at {urls.public(server.url)}"]
    if server.cwd:
        lines.append(f"  in the folder {server.cwd}")
    if server.variables:
        lines.append(f"  and is given your environment's {', '.join(server.variables)}")
    click.echo("\n".join(map(safe_line, lines)), err=True)


def _pairs(items: tuple[str, ...], separator: str) -> dict[str, str]:
    parts = (item.partition(separator) for item in items)
    return {name: value if found else read_secret(name) for name, found, value in parts}


def _agent(redirect_uri: str | None = None) -> Agent:
    return create_agent(
        open_url=open_sign_in,
        redirect_uri=redirect_uri,
        auto_login=interactive(),
        on_elicit=ask_user if interactive() else None,
    )


def _show_progress(step: "McpProgress") -> None:
    if sys.stderr.isatty():
        total = f"/{step.total}" if step.total else ""
        note(safe_line(f"{step.progress}{total} {step.message}"))


def open_sign_in(url: str) -> None:
    """Show a sign-in page, and its address for when no browser opens."""
    import webbrowser

    note(f"Sign in here:\n{safe_line(url)}")
    webbrowser.open(url)


def ask_user(question: "Elicitation") -> Json | bool | None:
    """Put a server's question to the person at the terminal."""
    from clientagent.mcp.values import object_of

    click.echo(safe_line(f"{question.server} asks: {question.message}"), err=True)
    try:
        if question.url:
            click.echo(f"Open {safe_line(question.url)}", err=True)
            return click.confirm("Have you done so?", err=True)
        if not click.confirm("Answer?", default=True, err=True):
            return False
        fields = object_of(question.schema.get("properties")).items()
        required = question.schema.get("required") or ()
        answers = {name: _field(name, object_of(it), name in required) for name, it in fields}
    except click.Abort:
        return None
    return {name: answer for name, answer in answers.items() if answer is not None}


def _field(name: str, schema: Json, required: bool) -> Any:
    kind = str(schema.get("type"))
    inner = schema.get("items", schema)
    titled = inner.get("oneOf") or inner.get("anyOf") or ()
    choices = inner.get("enum") or [choice["const"] for choice in titled]
    types = {"integer": click.INT, "number": click.FLOAT, "boolean": click.BOOL}
    one: Any = click.Choice(choices) if choices else types.get(kind, click.STRING)

    def convert(typed: str) -> Any:
        if kind == "array" and typed:
            return [one(item.strip()) for item in typed.split(",")]
        return one(typed) if typed else None

    label = f"{schema.get('title') or name} ({', '.join(map(str, choices)) or kind})"
    label += f" [{schema['default']}]" if "default" in schema else ""
    empty = None if required and "default" not in schema else ""
    return click.prompt(safe_line(label), empty, show_default=False, value_proc=convert, err=True)

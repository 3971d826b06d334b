"""`clientagent profiles`: the stored profiles, for scripts. `clientagent config` has the form."""

import json
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, BinaryIO

import click

from clientagent import Agent, NoProfileError, Profile, SettingsError, create_agent
from clientagent.cli.console import note, print_json, print_table
from clientagent.cli.inputs import json_object, read_secret, read_text
from clientagent.cli.options import given, together
from clientagent.core.document import PROFILES
from clientagent.hosts.native.files import write_private
from clientagent.providers import WIRES
from clientagent.providers.endpoint import destination, with_wire
from clientagent.providers.presets import PRESETS, preset_for

_field_options = together(
    click.option("--provider", help=f"{', '.join(PRESETS)}, or any label with --base-url."),
    click.option("-m", "--model", help="The provider's name for the model."),
    click.option("--base-url", help="The address of the API, if it is not the provider's own."),
    click.option("--provider-type", type=click.Choice(list(WIRES), False), help="Its wire."),
    click.option("--key", is_flag=True, help="Ask for the key, or read it from piped input."),
    click.option("--key-env", "api_key_env", metavar="NAME", help="Use the key in this variable."),
    click.option(
        "--keychain/--no-keychain",
        "api_key_in_keychain",
        default=None,
        help="Keep the key in the system's keychain.",
    ),
    click.option(
        "--header", multiple=True, metavar="NAME", help="Send this header. Read like the key."
    ),
    click.option("--name", help="What the profile is called in lists."),
    click.option("-s", "--system", "system_prompt", help="Instructions for every request."),
    click.option("-t", "--temperature", metavar="X", help="How much the words vary."),
    click.option("--max-tokens", metavar="N", help="Cut a reply after this many tokens."),
    click.option(
        "--mcp",
        "enabled_mcp_servers",
        multiple=True,
        metavar="ID",
        help="Give the model this MCP server's tools too. Repeatable.",
    ),
    click.option("--fallback", multiple=True, metavar="ID", help="Try on an outage. Repeatable."),
    click.option("--extra-body", metavar="JSON", help="Fields to add to every request."),
)
_FIXED = ("provider", "model", "id", "created_at", "updated_at", "unknown")
_CLEARABLE = [field.name for field in fields(Profile) if field.name not in _FIXED]
# Click's own complaint about a stray argument would print it, and it may be a key.
_OWN_COMPLAINT = {"allow_extra_args": True}


@click.group("profiles", invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """List, add, change, export and import profiles."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
def list_() -> None:
    """List the profiles. A star marks the active one."""
    agent = create_agent()
    active = agent.get_active_profile()
    rows = [
        ("*" if active and active.id == p.id else "", p.id, p.provider, p.model, _key_source(p))
        for p in agent.list_profiles()
    ]
    if not rows:
        note("There is no profile yet. Run `clientagent config` or `clientagent profiles add`.")
    print_table(rows, ("", "ID", "PROVIDER", "MODEL", "KEY"))


@command.command(context_settings=_OWN_COMPLAINT)
@click.argument("id")
@_field_options
def add(id: str, **options: Any) -> None:
    """Add a profile. The first becomes the active one.

    \b
      clientagent profiles add work --provider groq --model MODEL --key
    """
    agent = create_agent()
    if agent.load_profile(id) is not None:
        raise SettingsError(f"Profile {id!r} exists. Change it with `clientagent profiles set`.")
    if not (options["provider"] and options["model"]):
        raise click.UsageError("A profile needs --provider and --model.")
    blank = Profile(provider=options["provider"], model=options["model"])
    saved = _save(agent, id, blank, options)
    if not agent.is_ready():
        agent.set_active_profile(saved.id)
        note("It is the active profile.")


@command.command("set", context_settings=_OWN_COMPLAINT)
@click.argument("id")
@_field_options
@click.option(
    "--unset",
    multiple=True,
    metavar="FIELD",
    type=click.Choice(_CLEARABLE, case_sensitive=False),
    help="Clear a field, named as `show` names it. Repeatable.",
)
def set_(id: str, unset: tuple[str, ...], **options: Any) -> None:
    """Change a profile. Its secrets do not follow it to another address."""
    agent = create_agent()
    _save(agent, id, _stored(agent, id), options, unset)


def _save(
    agent: Agent, id: str, old: Profile, options: dict[str, Any], unset: tuple[str, ...] = ()
) -> Profile:
    if click.get_current_context().args or any(":" in name for name in options["header"]):
        raise click.UsageError(
            "There is a stray argument. A key or a header's value is never one, since other "
            "programs can see arguments: give --key or --header NAME alone, and type or pipe it in."
        )
    if options["api_key_env"] and not options["api_key_env"].strip().isidentifier():
        raise click.UsageError("--key-env takes a variable's name, such as MY_KEY, with no $.")
    if "api_key" in unset:
        unset += ("api_key_env", "api_key_in_keychain")
    wants_key, headers = options.pop("key"), options.pop("header")
    blank = Profile(provider=old.provider, model=old.model)
    changes = {name: getattr(blank, name) for name in unset} | given(options)
    if options["extra_body"] is not None:
        changes["extra_body"] = json_object(options["extra_body"], "--extra-body")
    if added := [agent._stored_server(id).id for id in options["enabled_mcp_servers"]]:
        kept = () if "enabled_mcp_servers" in unset else old.enabled_mcp_servers
        changes["enabled_mcp_servers"] = list(dict.fromkeys([*kept, *added]))
    if changes.get("provider", old.provider).strip().lower() != old.provider.lower():
        changes = {"provider_type": None, "base_url": None, **changes}
    new = with_wire(replace(old, **changes))
    preset = preset_for(new.provider)
    if not (new.base_url or preset.base_url or preset.embedded):
        raise SettingsError(
            f"The provider {new.provider!r} needs --base-url. These don't: {', '.join(PRESETS)}."
        )
    bare = old.without_secrets()
    if dropped := old != bare and not PROFILES.same_place(new, old):
        new = replace(bare, **changes)
    if wants_key:
        new = replace(new, api_key=read_secret("API key"), api_key_env=options["api_key_env"] or "")
    elif options["api_key_env"]:
        new = replace(new, api_key="", api_key_in_keychain=False)
    elif old.api_key_in_keychain and not old.api_key and options["api_key_in_keychain"] is False:
        raise SettingsError("The keychain does not give the key. Unlock it, or add --key.")
    new = replace(new, headers={**new.headers, **{name: read_secret(name) for name in headers}})
    saved = agent.save_profile(id, new)
    note(f"Saved {saved.id}. Its key: {_key_source(saved)}.")
    if dropped:
        note(f"It now leads to {destination(saved)}, so its old key and other secrets are gone.")
    return saved


def _key_source(profile: Profile) -> str:
    if profile.api_key_in_keychain:
        return "in the keychain"
    if profile.api_key:
        return "stored"
    at_home = PROFILES.same_place(profile, replace(profile, base_url=None))
    name = profile.api_key_env or (preset_for(profile.provider).key_variable if at_home else "")
    if not name:
        return "none"
    return f"${name}" if os.environ.get(name) else f"${name} (not set)"


def _stored(agent: Agent, id: str) -> Profile:
    if (profile := agent.load_profile(id)) is None:
        raise SettingsError(f"Profile not found: {id}. `clientagent profiles` lists them.")
    return profile


@command.command()
@click.argument("id", required=False)
def show(id: str | None) -> None:
    """Show a profile, or the active one, without its secrets."""
    agent = create_agent()
    profile = agent.get_active_profile() if id is None else _stored(agent, id)
    if profile is None:
        raise NoProfileError("No profile is active.")
    public = profile.without_secrets()
    rows = []
    for field in fields(Profile):
        value = getattr(public, field.name)
        if field.name == "api_key":
            value = _key_source(profile)
        elif not value and isinstance(hidden := getattr(profile, field.name), dict):
            value = ", ".join(f"{name} (hidden)" for name in hidden)
        if value or (value is not False and value == 0):
            rows.append((field.name, value if isinstance(value, str) else json.dumps(value)))
    print_table(rows)


@command.command()
@click.argument("id")
def use(id: str) -> None:
    """Make a profile the active one."""
    agent = create_agent()
    note(f"{agent.set_active_profile(_stored(agent, id).id)} is the active profile.")


@command.command()
@click.argument("id")
def remove(id: str) -> None:
    """Remove a profile, with its key."""
    agent = create_agent()
    if not agent.delete_profile(id):
        _stored(agent, id)
    note(f"Removed {id}.")
    if not agent.is_ready() and agent.list_profiles():
        note("No profile is active. Choose one with `clientagent profiles use ID`.")


@command.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--include-secrets", is_flag=True, help="Also keys and headers. Needs a FILE.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def export(file: Path | None, include_secrets: bool, force: bool) -> None:
    """Write profiles and MCP servers as JSON, without secrets."""
    text = create_agent().export_profiles(include_secrets=include_secrets)
    if file is None or str(file) == "-":
        if include_secrets:
            raise click.UsageError("--include-secrets needs a FILE, which only you can read.")
        print_json(json.loads(text))
        return
    if file.exists() and not (force and file.is_file()):
        raise SettingsError(f"{file} exists. Name another file, or replace it with --force.")
    write_private(file, text + "\n")
    note(f"Wrote {file}, {'with' if include_secrets else 'without'} secrets.")


@command.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--replace", "replacing", is_flag=True, help="Remove all that FILE does not have.")
def import_(file: BinaryIO, replacing: bool) -> None:
    """Merge an export into the settings. - reads piped input."""
    report = create_agent().import_profiles(read_text(file, "The import"), replace=replacing)
    for label, ids in {
        "Imported profiles": report.profiles or ("none",),
        "Imported MCP servers": report.mcp_servers,
        "Removed or moved to another address, so their secrets are gone": report.lost_secrets,
        "Off until you check their command with `clientagent mcp`": report.disabled_servers,
        "Not read until you name them with `clientagent profiles set ID --key-env NAME`": [
            f"${name} for {id}" for id, name in report.unread_variables.items()
        ],
        "Active profile": (report.active_profile or "none",),
    }.items():
        if ids:
            note(f"{label}: {', '.join(ids)}")

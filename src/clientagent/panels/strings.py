"""Every word of the panels. An app replaces any of them with the agent's option `strings`.

A key that ends in `_hint` is the line of help under the field or button of that name.
"""

import re
from collections.abc import Mapping
from typing import Any

from clientagent.errors import InputError

ENGLISH = {
    # Everywhere
    "advanced": "Advanced",
    "back": "Back",
    "cancel": "Cancel",
    "close": "Close",
    "delete": "Delete",
    "delete_note": "Its saved keys are deleted too. This can't be undone.",
    "delete_title": "Delete {name}?",
    "deleted": "Deleted {name}.",
    "done": "Done",
    "edit": "Edit",
    "headers": "Headers",
    "headers_add": "Add a header",
    "headers_name": "Header",
    "id": "ID",
    "id_hint": "How an app or a command refers to it. If empty, it is made from the name.",
    "id_taken": "This ID is taken. Choose another.",
    "name": "Name",
    "name_needed": "This value needs a name.",
    "remove": "Remove",
    "save": "Save",
    "saved": "Saved {name}.",
    "see_field": "Check the field “{field}”.",
    "signing_in": "Finish signing in, in the window that opened…",
    "stop": "Stop",
    "test": "Test connection",
    "unreadable": "Your settings can't be read",
    "value": "Value",
    "value_needed": "Give {name} a value, or remove it.",
    # The first run
    "welcome": "Connect a model",
    "welcome_note": "This app calls a model with your own key, which is kept on this device.",
    "connect": "Connect",
    "key_needed": "Paste your key here first.",
    "no_key": "No key?",
    "openrouter": "Sign in with OpenRouter",
    "openrouter_hint": "One account for many providers' models.",
    "find_local": "Find local models",
    "find_local_hint": "Ollama, LM Studio, llama.cpp or vLLM on this computer.",
    "looking": "Looking on this computer…",
    "none_local": "No model was found on this computer. Start Ollama or LM Studio, download a "
    "model in it, and try again. Or choose “The embedded model” under Provider.",
    "none_in_page": "No model answered on this computer. Start Ollama or LM Studio, and try "
    "again. If it is running, it may be refusing this page: choose it under Provider and press "
    "Connect to see the setting that it needs.",
    "by_hand": "All options",
    "choose_model": "Choose a model",
    "search_models": "Search the {count} models, or type any name.",
    "no_models": "This server gave no list of models. Type the name of one.",
    "local_model": "Model on this computer",
    "finish": "Test and use",
    "ready": "You're connected",
    "ready_note": "{model} answered. The profile {name} is saved and active.",
    "all_profiles": "All profiles",
    # The list of profiles
    "profiles": "Profiles",
    "active": "Active",
    "add_profile": "Add a profile",
    "copy_of": "{name} (copy)",
    "duplicate": "Duplicate",
    "none_active": "No profile is active. Choose one to use.",
    "now_active": "{name} is now active.",
    "use": "Use",
    "remember": "Remember on this device",
    "remember_hint": "Otherwise your keys are forgotten when this tab closes.",
    # One profile
    "new_profile": "New profile",
    "edit_profile": "Edit profile",
    "provider": "Provider",
    "other_provider": "Another server (OpenAI-compatible)",
    "base_url": "Address",
    "address_needed": "This provider needs the address of its API.",
    "address_hidden": "It also has a login or a query, which is hidden, and stays unless removed.",
    "api_key": "API key",
    "get_key": "Get a key from {provider}",
    "key_kept": "A key is saved. Leave this empty to keep it.",
    "key_dropped": "The saved key is for another address, and won't be sent to this one.",
    "key_locked": "The keychain did not give the key up. Unlock it, or paste the key again.",
    "key_from": "Leave this empty to use the variable {variable}.",
    "forget_key": "Forget key",
    "key_place": "Where the key is kept",
    "in_file": "The settings file",
    "in_variable": "An environment variable",
    "in_keychain": "The system keychain",
    "api_key_env": "Variable that holds the key",
    "model": "Model",
    "list_models": "List models",
    "listing": "Asking for the list of models…",
    "models_found": "Models found: {count}.",
    "testing": "Testing {model}…",
    "works": "It works: {model} answered.",
    "system_prompt": "System prompt",
    "temperature": "Temperature",
    "max_tokens": "Token limit",
    "provider_type": "API format",
    "usual_wire": "The provider's usual one",
    # Import and export
    "import": "Import",
    "import_title": "Import settings",
    "file": "Settings file",
    "file_hint": "An export from here or from ClientAgentJS.",
    "file_needed": "Choose a file first.",
    "replace": "Replace all current settings",
    "replace_hint": "Deletes what is not in the file, keys included.",
    "imported": "Imported. Profiles: {profiles}. MCP servers: {servers}.",
    "keys_lost": "The saved keys of these are gone: {names}.",
    "commands_off": "These run a command, and are off until you turn them on: {names}.",
    "variables_unread": "These name a variable, which is read only once you enter it: {names}.",
    "export": "Export",
    "export_title": "Export settings",
    "export_note": "Save your profiles and MCP servers in a file, for another app or device.",
    "include_keys": "Include keys",
    "include_keys_hint": "Anyone who gets the file can then spend your credit.",
    # MCP
    "mcp_servers": "MCP servers",
    "mcp_note": "An MCP server gives the model tools. Add only servers that you trust.",
    "add_server": "Add an MCP server",
    "edit_server": "Edit MCP server",
    "all_servers": "All servers",
    "kind": "How to reach it",
    "by_url": "At an address",
    "by_command": "By running a command",
    "url": "Address",
    "command": "Command",
    "no_commands": "It runs {command}, which a web page can't do.",
    "open_quote": "The command has a quotation mark that is never closed.",
    "env": "Environment variables",
    "env_add": "Add a variable",
    "env_name": "Variable",
    "save_and_test": "Save and test",
    "connecting": "Connecting…",
    "tools": "Tools",
    "tools_found": "Connected. Tools found: {count}.",
    "use_server": "Use with the profile {profile}",
    "no_profile": "The model can use these tools once a saved profile is active.",
    "in_use": "In use",
    "off": "Off",
    "turn_on": "Turn on",
    "turn_off": "Turn off",
    "now_on": "{name} is on.",
    "now_off": "{name} is off.",
    "turn_on_title": "Let {name} run?",
    "command_note": "This command will run on your computer, and can do all that you can:",
    "command_folder": "It runs in this folder:",
    "command_variables": "It sets these variables, which can change what it does:",
    "reads_variables": "The values of these variables of yours will be given to {server}:",
    "changed_meanwhile": "This server has been changed meanwhile. Cancel, and look at it again.",
    "client_id": "OAuth client ID",
    "client_id_hint": "Only if the server has you register an app of your own.",
    "client_secret": "OAuth client secret",
    "scope": "OAuth scopes",
    "sign_in_note": "This server asks you to sign in. If you have a token, add it as a header.",
    "sign_in": "Sign in",
    "sign_out": "Sign out",
    "signed_out": "Signed out.",
    # In a terminal
    "keys": "Enter: {enter} · ↑↓ Tab: move · Esc: leave",
    "keys_lines": "Enter: {enter} · Ctrl-J: new line · ↑↓ Tab: move · Esc: leave",
    "keys_list": "Type to search · ↑↓: choose · Enter: take it · Esc: leave",
    "key_change": "change",
    "key_press": "press",
    "as_typed": "Use “{text}” as typed",
    "exported": "Wrote {path}",
    # In a notebook
    "no_kernel": "Waiting for the kernel. If it has been restarted, run this cell again.",
    "no_widgets": "The settings panel shows only in a running notebook that has widgets. Run this "
    "cell again, or `clientagent config` in a terminal.",
    "panel_closed": "The settings are closed. Run this cell again to change them.",
}


class Strings:
    """The panels' words, with an app's own in place of some. Keys may be in camelCase."""

    def __init__(self, own: Mapping[str, Any]) -> None:
        self._words = dict(ENGLISH)
        for written, text in own.items():
            key = re.sub("[A-Z]", r"_\g<0>", written).lower()
            if key.removesuffix("_hint") not in ENGLISH or not isinstance(text, str):
                raise InputError(
                    f"strings: {written!r} is not one of the panels' strings, or its value is not "
                    "text. They are listed in clientagent.panels.strings.ENGLISH."
                )
            self._words[key] = text

    def __call__(self, key: str, /, **values: object) -> str:
        return re.sub(r"\{(\w+)\}", lambda gap: str(values.get(gap[1], gap[0])), self._words[key])

    def hint(self, key: str) -> str:
        return self._words.get(f"{key}_hint", "")

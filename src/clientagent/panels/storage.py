"""Where settings go: onto the device, into a file, and back from one."""

from clientagent.errors import SettingsError
from clientagent.panels.form import Form
from clientagent.panels.screens import ON, Download, Field, Item, Screen


def remember_switch(form: Form) -> list[Field]:
    """A page's choice between the tab and the device. An app that chose memory is not overruled."""
    agent = form.agent
    if not form.panel.in_page or agent.storage_type == "memory":
        return []

    def move(on: str) -> None:
        agent.set_storage_type("local" if on else "session")

    return [form.field("remember", "switch", move, value=ON * (agent.storage_type == "local"))]


class Transfer(Form):
    _file = b""

    def importing(self) -> Screen:
        items = [
            self.field("file", "file", self._take, filled=bool(self._file)),
            self.field("replace", "switch"),
        ]
        controls = [self.leads_to("cancel", None), self.button("import", self._import, "primary")]
        return Screen("import", self.say("import_title"), items, controls)

    def exporting(self) -> Screen:
        items: list[Item] = [self.note("export_note"), self.field("include_keys", "switch")]
        controls = [self.leads_to("cancel", None), self.button("export", self._export, "primary")]
        return Screen("export", self.say("export_title"), items, controls)

    def _take(self, file: bytes) -> None:
        self._file = file

    def _import(self) -> None:
        if not self._file:
            raise SettingsError(self.say("file_needed"), "file")
        try:
            report = self.agent.import_profiles(self._file, replace=bool(self.get("replace")))
        except SettingsError as error:
            raise SettingsError(str(error), "file") from None
        said = [
            self.say("imported", profiles=len(report.profiles), servers=len(report.mcp_servers))
        ]
        if report.lost_secrets:
            said.append(self.say("keys_lost", names=", ".join(report.lost_secrets)))
        if report.disabled_servers:
            said.append(self.say("commands_off", names=", ".join(report.disabled_servers)))
        if report.unread_variables:
            names = ", ".join(f"{id} ({name})" for id, name in report.unread_variables.items())
            said.append(self.say("variables_unread", names=names))
        self.panel.go(None, " ".join(said))

    def _export(self) -> Download:
        text = self.agent.export_profiles(include_secrets=bool(self.get("include_keys")))
        self.panel.go()
        return Download("clientagent-settings.json", text)

"""The manual's JavaScript and HTML samples run, for a new visitor and for one with a profile."""

import json

import pytest

from tests.support.browser import BLANK
from tests.support.shared import PAGES, samples
from tests.support.wires import CHAT

IMPORTS = json.dumps({"imports": {"clientagentjs": "/dist/clientagentjs.esm.js"}})
SAMPLES = [
    pytest.param(around.format(sample), id=f"{page.name}-{language}-{index}")
    for page in PAGES
    for language, around in {"html": "{}", "js": '<script type="module">{}</script>'}.items()
    for index, sample in enumerate(samples(page, language))
]


@pytest.mark.parametrize("sample", SAMPLES)
async def test_a_sample_opens_the_panel_and_then_uses_the_profile(tab, llm, sample):
    tab.site.files["/"] = f'{BLANK}<script type="importmap">{IMPORTS}</script>{sample}'
    llm.always = CHAT.reply("A few words.")
    await tab.open()
    await tab.page.get_by_role("dialog").wait_for()
    if ".stream(" in sample:
        await tab.run(
            """const { createAgent } = await import("clientagentjs");
            for (const agent of [createAgent(), createAgent({ storageKey: "my-app" })]) {
              agent.saveProfile("p", profile), agent.setActiveProfile("p");
            }""",
            profile=llm.profile(),
        )
        await tab.page.reload()
        if "<button" in sample:
            await tab.page.get_by_role("button", name="Ask").click()
        await tab.page.get_by_text("A few words.").wait_for()

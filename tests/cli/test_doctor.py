import json

from tests.support.server import KEY, plain
from tests.support.wires import CHAT


def test_a_profile_that_works_passes(provider, invoke):
    provider.answer(CHAT.reply("OK"))
    result = invoke("doctor")
    assert result.exit_code == 0 and provider.url in result.stdout


def test_a_bad_key_has_its_cause_and_the_command_that_mends_it(provider, invoke):
    provider.always = plain({"error": {"message": f"\x1b[2J{KEY}"}}, 401)
    result = invoke("doctor", "-p", "work")
    assert result.exit_code == 1 and result.stdout.startswith("Bad key")
    assert "profiles set" in result.stderr
    assert KEY not in result.output and "\x1b" not in result.output


def test_json_has_a_cause_even_with_no_such_profile(invoke):
    result = invoke("doctor", "-p", "nope", "--json")
    assert (result.exit_code, json.loads(result.stdout)["cause"]) == (1, "no_profile")

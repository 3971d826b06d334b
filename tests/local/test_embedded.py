"""Profiles of the provider `local`, with a real model."""

import pytest

from clientagent import create_agent
from clientagent.errors import ContextTooLongError, LocalModelError

QUESTION = "What is the capital of France?"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("CLIENTAGENT_LOCAL_THREADS", "1")


def local(model, **options):
    profile = {"provider": "local", "model": str(model), "temperature": 0, **options}
    return create_agent(profile=profile, storage_type="memory")


def test_a_named_model_answers_from_the_cache_offline_and_quietly(model, run, tmp_path):
    folder = tmp_path / "cache/models" / model.parent.name
    folder.parent.mkdir(parents=True)
    folder.symlink_to(model.parent)
    out, err = run(f"""
from clientagent import create_agent
agent = create_agent("local/SmolLM2-135M", storage_type="memory")
print(agent.ask_sync({QUESTION!r}).usage.output_tokens > 0)
print({{"huggingface_hub", "numpy", "gguf"}} & set(sys.modules))
""")
    assert (out, err) == ("True\nset()\n", "")


async def test_smollm2_has_the_defaults_under_which_it_answers_plain_questions(model):
    async with local(model, temperature=None, extra_body={"verbose": True}) as agent:
        reply = await agent.ask(QUESTION, max_tokens=10)
    assert "Paris" in reply.text
    assert "You are a helpful assistant.<" in reply.raw["__verbose"]["prompt"]
    assert reply.raw["__verbose"]["generation_settings"]["temperature"] == pytest.approx(0.2)


async def test_a_file_in_the_home_folder_streams_an_answer(model, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "Mon modèle.GGUF").symlink_to(model)
    async with local("~/Mon modèle.GGUF") as agent:
        assert "Paris" in "".join([chunk.text async for chunk in agent.stream(QUESTION)])


async def test_a_full_context_is_reported_and_never_shifted(model, monkeypatch, tmp_path):
    monkeypatch.setenv("CLIENTAGENT_LOCAL_CONTEXT", "256")
    (path := tmp_path / "small.gguf").symlink_to(model)
    async with local(path, extra_body={"ignore_eos": True}) as agent:
        reply = await agent.ask("word " * 210)
        assert reply.stop_reason == "length"
        assert reply.usage.input_tokens + reply.usage.output_tokens <= 256
        with pytest.raises(ContextTooLongError):
            await agent.ask("word " * 300)


async def test_a_model_that_would_never_see_the_tools_says_so(model):
    async with local(model) as agent:
        agent.register_tool("look", lambda: 1)
        with pytest.raises(LocalModelError, match=r"can't call tools.*local/qwen3"):
            await agent.ask(QUESTION)


async def test_an_unknown_name_lists_the_known_ones():
    async with local("smolm") as agent:
        with pytest.raises(LocalModelError, match=r"'smolm'.*smollm2, smollm2-135m, qwen3"):
            await agent.ask(QUESTION)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("other.gguf", None, "No such file"),
        ("m.gguf", b"", "not a GGUF file"),
        ("m.gguf", b"<!doctype html>", "not a GGUF file"),
        ("m.gguf", b"GGUF\x03\0\0\0", "cut short"),
        ("m-00001-of-00002.gguf", b"GGUF", "m-00002-of-00002.gguf"),
    ],
)
async def test_a_bad_file_is_explained(model, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    async with local(tmp_path / name) as agent:
        with pytest.raises(LocalModelError, match=cause):
            await agent.ask(QUESTION)


@pytest.mark.parametrize("value", ["0", "-1", "8k", "1e9", "9" * 30])
async def test_a_bad_setting_is_named(model, monkeypatch, tmp_path, value):
    monkeypatch.setenv("CLIENTAGENT_LOCAL_CONTEXT", value)
    async with local(tmp_path / "m.gguf") as agent:
        with pytest.raises(LocalModelError, match="CLIENTAGENT_LOCAL_CONTEXT"):
            await agent.ask(QUESTION)

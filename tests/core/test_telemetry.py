"""Logs, spans and metrics."""

import logging

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from clientagent import BadKeyError
from tests.support.server import KEY, plain
from tests.support.wires import run

pytestmark = pytest.mark.native


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


async def talk(fake, wire, method, **options):
    fake.answer(wire.reply(calls=[("c1", "look", {"at": "private"})]), wire.reply("private"))
    agent = fake.agent(wire, **options)
    agent.register_tool("look", lambda input: f"private {KEY}")
    await run(agent, method, f"private {KEY}")


async def test_spans_follow_the_conventions(fake, wire, any_method, spans):
    await talk(fake, wire, any_method, telemetry=True)
    first, tool, second, turn = spans()
    assert {span.parent.span_id for span in (first, tool, second)} == {turn.context.span_id}
    assert (tool.name, turn.name, first.kind.name) == (
        "execute_tool look",
        "invoke_agent",
        "CLIENT",
    )
    assert first.attributes["gen_ai.response.finish_reasons"] == ("tool_call",)
    assert turn.attributes["gen_ai.usage.input_tokens"] == 20
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_content_is_recorded_on_request_but_no_key(fake, wire, spans):
    await talk(fake, wire, "ask", telemetry="content")
    assert all("private" in span.to_json() and KEY not in span.to_json() for span in spans()[:3])
    names = {name for span in spans() for name in span.attributes if name.startswith("gen_ai")}
    assert names <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


async def test_a_failure_is_marked_by_its_class(fake, spans):
    with pytest.raises(BadKeyError):
        await fake.answer(plain({"error": "private"}, 401)).agent(telemetry=True).ask("Hi")
    assert [span.attributes["error.type"] for span in spans()] == ["BadKeyError"] * 2
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_metrics(fake, wire, monkeypatch):
    reader = InMemoryMetricReader()
    monkeypatch.setattr(metrics, "get_meter", MeterProvider([reader]).get_meter)
    await talk(fake, wire, "ask", telemetry=True)
    tokens, seconds = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    sums = {point.attributes["gen_ai.token.type"]: point.sum for point in tokens.data.data_points}
    assert (sums, seconds.data.data_points[0].count) == ({"input": 20, "output": 10}, 2)


async def test_by_default_there_are_no_spans_and_the_log_holds_no_words(fake, wire, spans, caplog):
    caplog.set_level(logging.DEBUG, "clientagent")
    await talk(fake, wire, "stream")
    assert not spans() and "fake.invalid" in caplog.text
    assert "private" not in caplog.text and KEY not in caplog.text

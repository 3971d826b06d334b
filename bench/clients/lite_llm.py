from functools import partial

import litellm

from bench.clients import completions
from bench.workload import MODEL

litellm.telemetry = False


def _create(url, function=litellm.acompletion):
    return partial(function, model=f"openai/{MODEL}", api_base=f"{url}/v1", api_key="key")


def ask(url, functions=(), **_):
    return completions.ask(_create(url), functions)


def stream(url, **_):
    return completions.stream(_create(url))


def ask_blocking(url):
    return completions.ask_blocking(_create(url, litellm.completion))


def converse(url, history):
    return completions.converse(_create(url), history)


def attach(url):
    return completions.attach(_create(url))

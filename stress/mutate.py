"""Mutations that keep JSON well-formed, so that a fuzzer's inputs get past the first parser.

An input is `HEAD` bytes, with which a target makes its choices, and then a body.
"""

import json
import random

import atheris

HEAD = 3
_ODD = json.loads(
    r"""[null, true, false, 0, -1, 1, 2, 0.5, 1e308, 9007199254740993, NaN, Infinity, "", " ", "0",
    "\ud83d", "\ude00", "\u0000", "\r\n", "\u00b2", "\ufeff", "{", "}", "{}", "[]", "null", "\"",
    "#", "(", "http://[", "//", "${A}", [], {}, [null], [[]], [{}], [""], [1], {"": {}}]"""
)
_ODD += [10**400, "a" * 300, json.loads("[" * 150 + "]" * 150)]
_ODD += [json.loads('{"a":' * depth + "1" + "}" * depth) for depth in (70, 190, 600)]
_ODD_TEXTS = [json.dumps(value) for value in _ODD]


def _slots(holder):
    """Every place in the value, as a container and a key."""
    holders, slots = [(holder, 0)], []
    for node, depth in holders:
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            slots.append((node, key))
            if isinstance(node[key], dict | list) and depth < 12:
                holders.append((node[key], depth + 1))
    return slots


class Mutator:
    """Swaps parts of an input for odd values and for parts of the seeds."""

    def __init__(self, seeds):
        parts = set()
        for seed in seeds:
            if (holder := _parsed(seed[HEAD:])) is not None:
                parts |= {(str(key), json.dumps(node[key])) for node, key in _slots(holder)}
        self._parts = sorted(parts)

    def __call__(self, data, max_size, seed):
        rng = random.Random(seed)
        holder = _parsed(data[HEAD:])
        if holder is None or not self._parts or rng.random() < 0.1:
            return atheris.Mutate(data, max_size)
        head = bytearray(data[:HEAD])
        if rng.random() < 0.2:
            head[rng.randrange(HEAD)] = rng.randrange(256)
        for _ in range(rng.choice((1, 1, 2, 4))):
            self._change(*rng.choice(_slots(holder)), rng)
            holder = holder or [None]
        return (bytes(head) + json.dumps(holder[0]).encode())[:max_size]

    def _change(self, node, key, rng):
        name, part = rng.choice(self._parts)
        old = node[key]
        match rng.randrange(8):
            case 0:
                del node[key]
            case 1 if isinstance(node, list):
                node.insert(rng.randrange(len(node) + 1), json.loads(json.dumps(old)))
            case 1 | 2 if isinstance(node, dict):
                node[name] = json.loads(rng.choice((part, part, rng.choice(_ODD_TEXTS))))
            case 3:
                namesakes = [text for other, text in self._parts if other == key]
                node[key] = json.loads(rng.choice(namesakes or [part]))
            case 4 | 5 if isinstance(old, str):
                text = old.encode("utf-8", "replace") or b" "
                node[key] = atheris.Mutate(text, len(text) + 16).decode("utf-8", "surrogateescape")
            case 4:
                node[key] = json.loads(part)
            case _:
                node[key] = json.loads(rng.choice(_ODD_TEXTS))


def _parsed(body):
    try:
        return [json.loads(body)]
    except (ValueError, RecursionError):
        return None

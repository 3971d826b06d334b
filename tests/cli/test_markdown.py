import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clientagent.cli.markdown import Renderer


def shown(text, width=30):
    renderer = Renderer(width)
    rows = [row for line in text.split("\n") for row in renderer.add(line)] + renderer.finish()
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(rows))


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("## A *b* `c*d*` ~~e~~", "A b c*d* e"),
        ("List<String> & <b>x</b> a_b_c", "List<String> & <b>x</b> a_b_c"),
        ("[docs](https://a.test/x)", "docs (https://a.test/x)"),
        ("[1]: https://a.test/x", "[1]: https://a.test/x"),
        ("- one two three four five six seven", "• one two three four five six\n  seven"),
        ("7. a\n    *b*\n   - c", "7. a\n    b\n   • c"),
        ("> a\n> > b", "│ a\n│ │ b"),
        ("Code:\n\n    x = a*b*c", "Code:\n\n    x = a*b*c"),
        ("````md\n```\n# *x*\n```\n````\n*y*", "````md\n```\n# *x*\n```\n````\ny"),
        ("```python\n\tif a:  # *b*\n\n```", "```python\n\tif a:  # *b*\n\n```"),
        ("|a|n|\n|-|-:|\n|日本|1|\n|b\\|c|22|", "a       n\n─────────\n日本    1\nb|c    22"),
        ("|a|\n|-|\n|b|extra|", "|a|\n|-|\n|b|extra|"),
        ("| not a table", "| not a table"),
    ],
)
def test_markdown_is_shown_and_nothing_is_lost(markdown, expected):
    assert shown(markdown) == expected


def test_a_wide_table_wraps_within_its_columns():
    rows = shown("|k|v|\n|-|-|\n|x|" + "word " * 20 + "|").split("\n")
    assert max(map(len, rows)) <= 30
    assert "".join(rows).count("word") == 20


@given(
    st.lists(st.sampled_from([*"\n\n *_`|#>-[]<~\\", "```", "1. ", "|-|", "Z", "Z"]), max_size=60)
)
def test_any_markup_keeps_every_letter(pieces):
    assert shown("".join(pieces)).count("Z") == pieces.count("Z")

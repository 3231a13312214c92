"""Extracts text from HTML in linear time, and enforces the limits on a document's size and nesting."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

LONGEST_DOCUMENT = 5_000_000
"""The most characters that a document may have. A large bank's annual report has about a third as many."""
DEEPEST_MARKUP = 2_000
# Pages leave out the end of many other tags, which then only seem to nest.
_CONTAINER = re.compile(
    r"<(/?)(?:div|span|table|[uod]l|blockquote|section|article|b|i|em|strong)(?:\s[^<>]*)?(?<!/)>", re.I
)
_VOID = re.compile(r"(<(?:br|hr|img|input|meta|link|wbr|col|area|base|embed|source)(?:\s[^<>]*)?)(?<!/)>", re.I)


def quick_to_parse(html: str) -> str:
    """Return equivalent HTML without the unclosed tags, comments and void elements that make parsing quadratic."""
    for opening, closing in (("<!--", "-->"), ("<![", "]>"), ("<", ">")):
        closed, mark, rest = html.rpartition(closing)
        html = closed + mark + rest.replace(opening, f"&lt;{opening[1:]}")
    return _VOID.sub(r"\1 />", html)


def excess(text: str) -> str | None:
    """Return an error message if the document is too long or too deeply nested, and otherwise None."""
    if len(text) > LONGEST_DOCUMENT:
        return f"the document has {len(text):,} characters, over the limit of {LONGEST_DOCUMENT:,}. Split or remove it."
    return too_deep(text)


def too_deep(html: str) -> str | None:
    depth = 0
    for tag in _CONTAINER.finditer(html) if len(html) > DEEPEST_MARKUP else ():
        if (depth := max(0, depth + (-1 if tag[1] else 1))) > DEEPEST_MARKUP:
            return f"the document's markup is nested more deeply than the limit of {DEEPEST_MARKUP:,} levels."
    return None


def pieces(page: Any, hidden: set[str], before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    """Yield a parsed page's text, skipping `hidden` tags and adding the `before` and `after` strings around others."""
    from bs4.element import CData, NavigableString, Tag

    waiting = [page]
    while waiting:
        node = waiting.pop()
        if type(node) in (str, NavigableString, CData):
            yield str(node)
        elif isinstance(node, Tag) and node.name not in hidden:
            waiting += [after.get(node.name, ""), *reversed(node.contents), before.get(node.name, "")]

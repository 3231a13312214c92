"""The text of HTML, in time that grows only with its length, and the limits on a document."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

LONGEST_DOCUMENT = 5_000_000
"""In characters. The whole text of a large bank's annual report has about a third as many."""
DEEPEST_MARKUP = 2_000
# Pages leave out the end of many other tags, which then only seem to nest.
_CONTAINER = re.compile(
    r"<(/?)(?:div|span|table|[uod]l|blockquote|section|article|b|i|em|strong)(?:\s[^<>]*)?(?<!/)>", re.I
)
_VOID = re.compile(r"(<(?:br|hr|img|input|meta|link|wbr|col|area|base|embed|source)(?:\s[^<>]*)?)(?<!/)>", re.I)


def quick_to_parse(html: str) -> str:
    """The same page. The parser would search to the end for each tag or comment that is never closed, and through all
    the earlier line breaks for each end tag."""
    for opening, closing in (("<!--", "-->"), ("<![", "]>"), ("<", ">")):
        closed, mark, rest = html.rpartition(closing)
        html = closed + mark + rest.replace(opening, f"&lt;{opening[1:]}")
    return _VOID.sub(r"\1 />", html)


def excess(text: str) -> str | None:
    """Which limit a document is past, if any."""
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
    """A parsed page's strings, with marks around the tags named. Inserting those into the tree takes quadratic time."""
    from bs4.element import CData, NavigableString, Tag

    waiting = [page]
    while waiting:
        node = waiting.pop()
        if type(node) in (str, NavigableString, CData):
            yield str(node)
        elif isinstance(node, Tag) and node.name not in hidden:
            waiting += [after.get(node.name, ""), *reversed(node.contents), before.get(node.name, "")]

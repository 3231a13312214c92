"""Strips markup, control characters and legal boilerplate from a document."""

import html
import re

from memtrader.market.markup import pieces, quick_to_parse
from memtrader.text.sentences import sentences

_TAG = re.compile(r"</[a-z][\w:]*>|<(?:br|p|hr|img|div|li|html)\b[^<>]*>|<!--", re.IGNORECASE)
_BLOCKS = ("p", "div", "br", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6")
_BREAKS = dict.fromkeys(_BLOCKS, "\n") | {"td": " ", "th": " "}
_NOISE = re.compile(
    r"##table_(?:start|end)"  # A common extraction tool leaves these markers in filings.
    r"|\x1b\[[\d;]*[a-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]",
    re.IGNORECASE,
)
_BOILERPLATE = re.compile(
    r"forward[- ]looking statements?|safe harbou?r (?:statement|provision)|securities litigation reform act"
    r"|all rights reserved|(?:assumes?|undertakes?) no (?:obligation|duty) to"
    r"|actual results (?:\w+ ){0,3}(?:may|could|to) differ"
    r"|(?:not|constitutes?|provide) (?:\w+ )?investment advice|for informational purposes only"
    r"|should be read in conjunction with|not as a substitute for|^(?:click here|subscribe to|sign up for)\b",
    re.IGNORECASE,
)
# Every boilerplate phrase contains one of these strings, which are ten times faster to search for.
_CUES = (
    *("looking statement", "safe harbo", "litigation reform", "rights reserved", "no obligation", "no duty"),
    *("actual results", "investment advice", "informational purposes", "in conjunction", "a substitute for"),
    *("click here", "subscribe to", "sign up for"),
)


def plain(text: str) -> str:
    """Return the text without HTML, entities or control characters. Line breaks stay, since they end sentences."""
    if _TAG.search(text):
        from bs4 import BeautifulSoup

        soup = BeautifulSoup(quick_to_parse(text), "html.parser")
        text = "".join(pieces(soup, {"script", "style"}, _BREAKS, _BREAKS))
    text = html.unescape(text)
    return text if text.isprintable() and "##" not in text else _NOISE.sub(" ", text)


def clean(title: str, text: str) -> tuple[str, str]:
    """Return a document's headline, and its title and body on one line without markup or legal boilerplate."""
    title = " ".join(plain(title).split())
    parts, folded = sentences(text := plain(text)), text.casefold()
    if any(cue in folded for cue in _CUES):
        parts = [sentence for sentence in parts if not _BOILERPLATE.search(sentence)]
    body = [" ".join(sentence.split()) for sentence in parts]
    content = " ".join(body)
    if title and not content.startswith(title):
        content = f"{title}{'.' if content and title[-1] not in '.!?' else ''} {content}".rstrip()
    return title or next(iter(body), ""), content

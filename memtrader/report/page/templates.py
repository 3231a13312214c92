"""Loads a page's template with the styles, scripts and filters that all pages share, and compresses its data."""

import base64
import gzip
import json
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from memtrader.backtest import statistics_views
from memtrader.backtest.views import figure
from memtrader.llm.meter import money, usage_in_a_sentence
from memtrader.terminal import printable

ASSETS = Path(__file__).with_name("assets")


def packed(content: bytes) -> str:
    """Compress data for embedding in a page, which decompresses each part when it first needs it."""
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def packed_json(value: object) -> str:
    """Return a value as gzipped JSON in base64. Prompts repeat from day to day, so they shrink to about a tenth."""
    return packed(json.dumps(value, separators=(",", ":")).encode())


def rounded(values: Iterable[float], digits: int = 5) -> list[float | None]:
    return [round(float(value), digits) if value == value else None for value in values]


@cache
def template(path: Path) -> Template:
    jinja = Environment(
        loader=FileSystemLoader([path.parent, ASSETS]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    jinja.filters.update(money=money, usage_in_a_sentence=usage_in_a_sentence)
    jinja.globals.update(
        figure=figure,
        words=statistics_views,
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        script=_script,
        library=_library,
        packed_part=_inert,
    )
    return jinja.get_template(path.name)


def _script(*names: str) -> Markup:
    sources = "\n".join((ASSETS / f"{name}.js").read_text(encoding="utf-8") for name in names)
    return Markup(f"<script>{sources}</script>")


@cache
def _library(name: str) -> Markup:
    """Embed the minified script that a Python package such as plotly ships, for the page to load later."""
    return _inert(name, packed(files(name).joinpath(f"package_data/{name}.min.js").read_bytes()))


def _inert(id_: str, content: str) -> Markup:
    return Markup(f'<script type="text/plain" id="{id_}">{content}</script>')

"""Loads a page's template, with the styles, scripts and filters that all pages share."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from memtrader.backtest import statistics_views
from memtrader.backtest.views import ROWS, figure
from memtrader.llm.usage_views import money, usage_in_a_sentence
from memtrader.report.page.contents import packed
from memtrader.terminal import printable

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("elements.js", "data.js", "day.js", "memory.js", "lists.js", "charts.js", "page.js")


@cache
def template(path: Path) -> Template:
    jinja = Environment(
        loader=FileSystemLoader(path.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    jinja.filters.update(money=money, usage_in_a_sentence=usage_in_a_sentence)
    jinja.globals.update(
        ROWS=ROWS,
        figure=figure,
        words=statistics_views,
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        script=Markup("\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)),
        unpacking=Markup((ASSETS / "unpacking.js").read_text(encoding="utf-8")),
        plotly=_plotly,
    )
    return jinja.get_template(path.name)


@cache
def _plotly() -> str:
    return packed(files("plotly").joinpath("package_data", "plotly.min.js").read_bytes())

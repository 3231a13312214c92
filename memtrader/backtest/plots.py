"""Draws the equity chart that results show in a notebook."""

from collections.abc import Mapping
from datetime import date
from itertools import accumulate, cycle
from typing import TYPE_CHECKING

from memtrader.terminal import printable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def equity_figure(growths: Mapping[str, Mapping[date, float]]) -> "Figure":
    """Plot the cumulative gain and the drawdown of each named equity curve. The first curve is drawn boldest."""
    from plotly.colors import qualitative
    from plotly.subplots import make_subplots

    figure = make_subplots(rows=2, shared_xaxes=True, row_heights=[0.7, 0.3], vertical_spacing=0.04)
    for n, ((name, growth), colour) in enumerate(zip(growths.items(), cycle(qualitative.D3))):
        days, values = list(growth), list(growth.values())
        peaks = list(accumulate(values, max, initial=1.0))[1:]
        label = printable(name).replace("<", "&lt;")
        style = {"x": days, "name": label, "legendgroup": label, "line": {"color": colour, "width": 1.3 if n else 2.5}}
        figure.add_scatter(y=[value - 1 for value in values], mode="lines", row=1, col=1, **style)
        falls = [value / peak - 1 for value, peak in zip(values, peaks, strict=True)]
        figure.add_scatter(y=falls, mode="lines", showlegend=False, row=2, col=1, **style)
    figure.update_yaxes(tickformat=".1~%", hoverformat="+.2%")
    return figure.update_layout(
        template="plotly_white",
        hovermode="x unified",
        yaxis_title="Gain",
        yaxis2_title="Drawdown",
        legend={"orientation": "h", "y": 1.08},
        margin={"t": 40, "b": 30},
    )

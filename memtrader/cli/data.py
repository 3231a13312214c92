"""The commands that make datasets."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from memtrader.cli import options
from memtrader.cli.output import print_json, print_view

app = Typer(help="Make datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def synth(
    out: Annotated[Path, Option(metavar="DIR", help="The new dataset folder.")],
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same market.")] = 0,
    companies: Annotated[int, Option(metavar="N", help="How many companies, up to 8.")] = 3,
    days: Annotated[int, Option(metavar="N", help="How many trading days.")] = 250,
    as_json: options.Json = False,
) -> None:
    """Write a fictional market, with hidden effects for an agent to learn."""
    from memtrader.market.synth import synthesize

    tickers = synthesize(out, seed, companies, days)
    if as_json:
        print_json({"data": str(out), "tickers": tickers, "days": days, "seed": seed})
    else:
        command = f"memtrader backtest {tickers[0]} --data {shlex.quote(str(out))}"
        print_view([f"Wrote {days} fictional trading days of {', '.join(tickers)} to {out}.", f"To use it: {command}"])

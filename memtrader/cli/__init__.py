"""The command line. Commands parse, call and print; they import what is heavy only when they run."""

import io
import logging
import signal
import sys
from typing import Annotated

import typer

from memtrader.cli import (
    calls,
    calls_policies,
    consistency,
    data,
    models,
    reviewing,
    running,
    studies,
    text,
    text_studies,
    trading,
)
from memtrader.cli.output import Notices, say
from memtrader.errors import MemtraderError

app = typer.Typer(
    name="memtrader",
    help="Backtest an LLM trading agent with layered memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(running.demo, running.backtest, running.resume),
    *(trading.score, trading.orders, reviewing.log, reviewing.show, reviewing.memory, reviewing.patterns),
    *(reviewing.report, reviewing.compare),
    *(studies.audit, studies.why, studies.ablate, studies.sweep),
    models.init,
):
    app.command()(command)
app.add_typer(models.app, name="models")
app.add_typer(data.app, name="data")
texts = typer.Typer(help="Classify, summarize and evaluate text.", no_args_is_help=True, rich_markup_mode=None)
for text_command in (
    text.classify,
    text.entities,
    text.summarize,
    text_studies.evaluate,
    text_studies.finetune,
    text_studies.leakage,
):
    texts.command()(text_command)
app.add_typer(texts, name="text")
app.add_typer(consistency.app, name="consistency")
live = typer.Typer(help="Trade earnings calls sentence by sentence.", no_args_is_help=True, rich_markup_mode=None)
for calls_command in (calls.transcribe, calls.prepare, calls_policies.train, calls_policies.evaluate):
    live.command()(calls_command)
app.add_typer(live, name="calls")
for group in (app, models.app, data.app, texts, consistency.app, live):
    for entry in group.registered_commands:  # Or the lists of commands would cut these lines short.
        entry.short_help = (entry.callback.__doc__ or "").partition("\n")[0]


def print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"memtrader {version('memtrader')}")
        raise typer.Exit


@app.callback()
def common(
    _: Annotated[bool, typer.Option("--version", callback=print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # News has characters that some terminals lack.
    logger, notices = logging.getLogger("memtrader"), Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    # These then stop a run as Ctrl-C does, unless they are being ignored, as under nohup.
    stops = [
        stop
        for stop in signal.Signals
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is signal.SIG_DFL
    ]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    try:
        app(arguments, prog_name="memtrader")
    except MemtraderError as error:
        say(f"Error: {error}", "red")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"Error: {error.filename or 'a file'} cannot be used: {error.strerror or error}.", "red")
        sys.exit(1)
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        logger.removeHandler(notices)

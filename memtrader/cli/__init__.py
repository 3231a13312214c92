"""The command line. A command parses, calls and prints, and imports heavy libraries only when it runs."""

import atexit
import gc
import inspect
import io
import logging
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from memtrader.cli import calls, consistency, data, models, reviewing, running, studies, text, text_studies, trading
from memtrader.cli.listing import Listing, example
from memtrader.cli.mistakes import mistakes
from memtrader.cli.output import LogPrinter, say
from memtrader.cli.trusting import Trusting
from memtrader.errors import MemtraderError
from memtrader.garbage import collecting_seldom

CALL_A_RUNS_MODELS = (running.resume, reviewing.memory, studies.ask, studies.why, studies.sweep, consistency.run)
app = typer.Typer(
    name="memtrader",
    cls=Listing,
    help="Backtest an LLM trading agent with layered memory. To try it, run: memtrader demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def add_commands(group: typer.Typer, *commands: Callable[..., None], prefix: str = "") -> None:
    for command in commands:
        name = command.__name__.removesuffix("_").replace("_", "-")
        may_call = command in CALL_A_RUNS_MODELS or "config" in inspect.signature(command).parameters
        epilog = f"\b\nExample: {example(prefix + name)}"
        group.command(name, cls=Trusting if may_call else None, epilog=epilog)(command)


def add_group(name: str, summary: str, *commands: Callable[..., None]) -> None:
    group = typer.Typer(cls=Listing, help=summary, no_args_is_help=True, rich_markup_mode=None)
    add_commands(group, *commands, prefix=f"{name} ")
    app.add_typer(group, name=name)


add_commands(app, running.backtest, running.demo, running.resume, trading.daily, trading.orders)
add_commands(app, running.mcp, models.init, reviewing.report, mistakes)
add_commands(app, reviewing.log, reviewing.show, reviewing.memory, reviewing.patterns, trading.score, reviewing.compare)
add_commands(app, studies.audit, studies.replay, studies.ablate, studies.why, studies.sweep, studies.memorisation)
add_commands(app, studies.memory_test, studies.ask, models.doctor, trading.trials)
add_group("data", "Fetch, import, check and invent datasets.", data.fetch, data.import_, data.check, data.synth)
add_group("models", "Try a model before a long run.", models.check)
add_group(
    "consistency",
    "Test whether answers follow the logic of a text.",
    *(consistency.transform, consistency.probe, consistency.forecast, consistency.run),
)
add_group(
    "text",
    "Classify, summarize and evaluate text.",
    *(text.classify, text.entities, text.summarize, text_studies.evaluate, text_studies.finetune, text_studies.leakage),
)
add_group(
    "calls",
    "Trade earnings calls sentence by sentence.",
    *(calls.transcribe, calls.prepare, calls.train, calls.evaluate),
)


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


@collecting_seldom()
def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # News has characters that some terminals lack.
    atexit.register(gc.freeze)  # Python then ends without first going through every object of every library.
    logger, printer = logging.getLogger("memtrader"), LogPrinter()
    logger.setLevel(logging.INFO)
    logger.addHandler(printer)
    # SIGTERM and SIGHUP stop a run as Ctrl-C does, unless they are being ignored, as under nohup.
    stops = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP") and signal.getsignal(s) is signal.SIG_DFL]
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
        logger.removeHandler(printer)

"""All that a user's program may rely on, as lines of text. A later version may add lines, and must keep them all."""

import inspect
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import memtrader
from memtrader.cli import app
from memtrader.llm.backend import Generation, Scoring, ScoringBackend
from memtrader.prompts import Message, Templates
from tests.models import Scripted

STORED = ("*/*.json", "*/decisions.jsonl")
# Tickers, dates, numbers and the names of runs are data, though they stand as keys.
_DATA_KEY = re.compile(r"[A-Z\d].*|.*[ :/-].*")


def surface(printed):
    """`printed` is what the tour's commands printed. Its files are in the current folder."""
    lines = {*python(), *commands(get_command(app), "memtrader"), *config_keys(memtrader.Config())}
    lines |= {f"template {name}" for name in Templates().files()}
    for command, values in printed.items():
        words = command.split()
        name = " ".join(words[: 2 if words[0] in ("data", "text", "calls", "consistency", "models") else 1])
        lines |= {f"json {name}: {key}" for key in keys(values)}
    for path in (path for pattern in STORED for path in Path().glob(pattern)):
        # Those are other libraries' files, data, or the same as a command prints.
        if not path.name.startswith(("config", "tokenizer", "VELQ-", "call-", "forecast")):
            text = path.read_text()
            values = [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)
            lines |= {f"file {path.name}: {key}" for key in keys(values)}
    run = memtrader.open_run("generate-realistic")
    for table in ("decisions_frame", "trades_frame", "equity_frame"):
        lines |= {f"column {table}: {name}" for name in getattr(run, table)()}
    return lines


def python():
    """Inner modules may move, so the classes of results are found through the functions that give them."""
    functions = filter(inspect.isfunction, (getattr(memtrader, name) for name in memtrader.__all__))
    annotated = {inspect.signature(function).return_annotation for function in functions}
    reports = []
    results = memtrader.run_backtest("VELQ", data="market", backend=Scripted(), progress=reports.append).results()
    returned = [kind for kind in annotated if getattr(kind, "__module__", "").startswith("memtrader")]
    returned += (type(results), type(results.metrics["agent"]))
    given = (Generation, Scoring, ScoringBackend, Message, type(reports[0]))
    for thing in (*(getattr(memtrader, name) for name in memtrader.__all__), *returned, *given):
        name = thing.__name__
        yield f"{'export' if name in memtrader.__all__ else 'class'} {name}"
        if not inspect.isclass(thing) or thing is memtrader.Reply:
            yield from parameters(name, thing)
        if inspect.isclass(thing):
            yield from members(thing)


def members(kind):
    name = kind.__name__
    yield from (f"class {name} is a {base.__name__}" for base in kind.__mro__[1:] if issubclass(base, BaseException))
    stored = [field.name for field in fields(kind)] if is_dataclass(kind) else getattr(kind, "model_fields", ())
    yield from (f"attribute {name}.{field}" for field in stored)
    for own, member in vars(kind).items():
        if not own.startswith(("_", "model_")):
            yield f"attribute {name}.{own}"
            if inspect.isfunction(member) or isinstance(member, classmethod):
                yield from parameters(f"{name}.{own}", getattr(kind, own))


def parameters(name, function):
    required = []
    for position, given in enumerate(inspect.signature(function).parameters.values()):
        if given.kind is not given.POSITIONAL_ONLY:
            yield f"parameter {name}({given.name})"
        if given.kind is not given.KEYWORD_ONLY:
            yield f"parameter {name}({given.name}) at {position}"
        if given.default is given.empty:
            required.append(given.name)
    yield f"needs {name}({', '.join(required)})"


def commands(command, name):
    yield f"command {name}"
    arguments = [given for given in command.params if given.param_type_name == "argument"]
    yield from (f"argument {name} at {position}" for position in range(len(arguments)))
    options = [given for given in command.params if given not in arguments]
    for given in options:
        for flag in (*given.opts, *given.secondary_opts):
            yield f"flag {name} {flag}{'' if given.is_flag else ' VALUE'}"
    required = [*("ARGUMENT" for a in arguments if a.required), *(given.opts[0] for given in options if given.required)]
    yield f"needs {name}({', '.join(required)})"
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {inner_name}")


def config_keys(section, prefix=""):
    for name in type(section).model_fields:
        if isinstance(value := getattr(section, name), BaseModel):
            yield from config_keys(value, f"{prefix}{name}.")
        else:
            yield f"config {prefix}{name}"


def keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield (own := f"{path}.{'*' if _DATA_KEY.fullmatch(key) else key}")
            yield from keys(inner, own)


def lost(released, current):
    """The lines that are gone. What a call needs may shrink, but not grow."""

    def needs(lines):
        calls = (re.fullmatch(r"needs (.*)\((.*)\)", line) for line in lines)
        return {call[1]: list(filter(None, call[2].split(", "))) for call in calls if call}

    then, now = needs(released), needs(current)
    gone = [line for line in sorted(set(released) - set(current)) if not line.startswith("needs ")]
    grown = [name for name in then if name in now and any(now[name].count(n) > then[name].count(n) for n in now[name])]
    return gone + [f"{name} now needs {', '.join(now[name])}" for name in grown]

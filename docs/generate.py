"""Writes the command, config and Python references from the code. Run it with `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from pydantic import BaseModel
from typer.main import get_command

import memtrader
from memtrader import Config
from memtrader.cli import app
from memtrader.cli.listing import example
from memtrader.config.presets import PRESETS

NOTICE = "<!-- Written by `make docs` from the code. -->"
RETURNED = (
    *("journal.run.Run", "backtest.results.Results", "analysis.daily.brief.Brief"),
    "analysis.sweep.rescored.RuleSweep",
    *("strategy.day.Account", "strategy.services.Model", "strategy.services.LayeredMemory"),
)
"""Classes that users are handed, but never import."""


def config_rows(section: BaseModel, prefix: str = "") -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from config_rows(value, f"{prefix}{name}.")
        else:
            default = "unset" if value in (None, ()) else f"`{json.dumps(value)}`"
            yield f"| `{prefix}{name}` | {default} | {field.description} |"


def preset_rows() -> Iterator[str]:
    settings = {name: Config().settings() | dict(table) for name, table in PRESETS.items()}
    yield from (f"| key | {' | '.join(f'`{name}`' for name in PRESETS)} |", "|---" * (len(PRESETS) + 1) + "|")
    for key in sorted({key for defaults in PRESETS.values() for key in defaults}):
        yield f"| `{key}` | {' | '.join(f'`{json.dumps(values[key])}`' for values in settings.values())} |"


def config_page() -> str:
    lines = [
        f"# Config\n\n{NOTICE}\n",
        "Flags beat `--set KEY=VALUE`, which beats the `--config` file, which beats the defaults. An unknown key is an",
        "error. `--set KEY=` unsets a key that may be unset. Relative paths in a file start from that file's folder.\n",
        '```toml\n[llm]\nmodel = "vllm_server:my-model"\nbase_url = "http://127.0.0.1:8000/v1"\n',
        "[memory.short]\ntop_k = 5\n```",
        "\n## Presets\n",
        "[`agent.preset`](../concepts/agent.md#presets) sets the defaults of these keys.",
        "The later tables show `compact`'s, which are the sections' own defaults.\n",
        *preset_rows(),
    ]
    for name, field in Config.model_fields.items():
        if field.description:
            lines += [f"\n## [{name}]\n", field.description]
            continue
        lines += [f"\n## [{name}]\n", "| key | default | meaning |", "|---|---|---|"]
        lines += config_rows(getattr(Config(), name), f"{name}.")
    return "\n".join(lines) + "\n"


def command_sections(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for inner_name, inner in command.commands.items():
            yield from command_sections(inner, f"{name} {inner_name}")
        return
    yield f"\n## {name}\n\n{command.help}\n\n`{example(name.partition(' ')[2])}`\n"
    yield "| argument | meaning |\n|---|---|"
    for parameter in command.params:
        flags = [option for option in parameter.opts if option.startswith("-")]
        default = f" Default: {parameter.default}." if type(parameter.default) is int else ""
        yield f"| `{' '.join([*flags, parameter.metavar or '']).strip()}` | {parameter.help}{default} |"


def commands_page() -> str:
    lines = [
        f"# Commands\n\n{NOTICE}\n",
        "Results go to stdout; progress, warnings and errors go to stderr. The exit status is 0 when done, 1 when a",
        "run failed or stopped, and 2 for bad input. [The Python reference](python.md) has the JSON keys.",
        "`memtrader --version` prints the version.",
        *command_sections(get_command(app), "memtrader"),
    ]
    return "\n".join(lines) + "\n"


def python_entry(thing: Any, level: int, owner: str = "") -> Iterator[str]:
    yield f"\n{'#' * level} {owner}{thing.name}\n"
    if thing.is_function:
        parameters = (each for each in thing.parameters if each.name != "self")
        yield f"`{thing.name}({', '.join(signature(parameters))})`\n"
    elif bases := [f"`{base}`" for base in thing.bases if str(base).endswith("Error")]:
        yield f"A kind of {bases[0]}.\n"
    yield thing.docstring.value
    if thing.is_class and thing.name != "Config":
        members = [each for each in thing.members.values() if each.docstring and not each.name.startswith("_")]
        if attributes := [each for each in members if each.is_attribute and thing.name != "Results"]:
            yield from ("", *(f"- `{each.name}`: {each.docstring.value}" for each in attributes))
        for method in (each for each in members if each.is_function):
            yield from python_entry(method, level + 1, f"{thing.name}.")


def signature(parameters: Iterator[Any]) -> Iterator[str]:
    has_star = False
    for parameter in parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and not has_star:
            has_star = True
            yield "*"
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        has_star |= bool(stars)
        yield stars + parameter.name + (f"={parameter.default}" if parameter.default and not stars else "")


def python_page() -> str:
    package = griffe.load("memtrader", search_paths=[Path(memtrader.__file__).parents[1]])
    exported = [package[name].final_target for name in memtrader.__all__]
    groups = {
        "Functions": [each for each in exported if each.is_function],
        "Classes": [
            *(package[path] for path in RETURNED),
            *(each for each in exported if each.is_class and not each.name.endswith("Error")),
        ],
        "Errors": [each for each in exported if each.name.endswith("Error")],
    }
    lines = [
        f"# Python\n\n{NOTICE}\n",
        "The public interface is what `memtrader` exports. Modules inside the package may change. An argument means",
        "what [the command's flag](commands.md) of that name does. `examples/notebook.ipynb` goes from DataFrames",
        "to a plot.\n",
        "A result has its JSON keys as attributes and in `to_dict()`, or is a dict of them. Most print as their",
        "commands do, and show as HTML in a notebook. Runs, comparisons, ablations and sweeps have `plot()`.",
    ]
    for title, things in groups.items():
        lines += [f"\n## {title}", *(line for thing in things for line in python_entry(thing, 3))]
    return "\n".join(lines) + "\n"


PAGES = {"config.md": config_page, "commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        Path(__file__).with_name("reference").joinpath(file_name).write_text(page(), encoding="utf-8")

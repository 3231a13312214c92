"""Writes the command and config references from the code. Run it with `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from typer.main import get_command

from memtrader import Config
from memtrader.cli import app
from memtrader.config.presets import PRESETS, with_preset

NOTICE = "<!-- Written by `make docs` from the code. -->"


def config_rows(section: BaseModel, prefix: str = "") -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from config_rows(value, f"{prefix}{name}.")
        else:
            default = "unset" if value in (None, ()) else f"`{json.dumps(value)}`"
            yield f"| `{prefix}{name}` | {default} | {field.description} |"


def preset_rows() -> Iterator[str]:
    settings = {name: with_preset(Config().with_settings({"agent.preset": name})).settings() for name in PRESETS}
    yield from (f"| key | {' | '.join(f'`{name}`' for name in PRESETS)} |", "|---" * (len(PRESETS) + 1) + "|")
    for key in sorted({key for defaults in PRESETS.values() for key in defaults}):
        yield f"| `{key}` | {' | '.join(f'`{json.dumps(values[key])}`' for values in settings.values())} |"


def config_page() -> str:
    lines = [
        f"# Config\n\n{NOTICE}\n",
        "Flags beat `--set KEY=VALUE`, which beats the `--config` file, which beats the defaults. An unknown key is an",
        "error. `--set KEY=` unsets a key that may be unset. Relative paths in a file start from that file's folder.\n",
        '```toml\n[llm]\nmodel = "openai:my-model"\nbase_url = "http://127.0.0.1:8000/v1"\n',
        "[memory.short]\ntop_k = 5\n```",
        "\n## Presets\n",
        "[`agent.preset`](agent.md#presets) sets the defaults of these keys. The later tables show `classic`'s, which",
        "the text commands use too.\n",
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
    yield f"\n## {name}\n\n{command.help}\n\n| argument | meaning |\n|---|---|"
    for parameter in command.params:
        flags = [option for option in parameter.opts if option.startswith("-")]
        default = f" Default: {parameter.default}." if type(parameter.default) is int else ""
        yield f"| `{' '.join([*flags, parameter.metavar or '']).strip()}` | {parameter.help}{default} |"


def commands_page() -> str:
    lines = [
        f"# Commands\n\n{NOTICE}\n",
        "Results go to stdout; progress, warnings and errors go to stderr. The exit status is 0 when done, 1 when a",
        "run failed or stopped, and 2 for bad input. [Runs](runs.md#json) lists the JSON keys.",
        "`memtrader --version` prints the version.",
        *command_sections(get_command(app), "memtrader"),
    ]
    return "\n".join(lines) + "\n"


PAGES = {"config.md": config_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        Path(__file__).with_name(file_name).write_text(page(), encoding="utf-8")

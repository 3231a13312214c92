"""Checks that a provider's package is there, and that it knows the options meant for it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

from pydantic import BaseModel

from memtrader.errors import ConfigError


def require(extra: str, *modules: str, what: str = "This model") -> None:
    if not all(map(find_spec, modules)):
        raise ConfigError(f'{what} needs the "{extra}" extra. In a clone, run: pip install ".[{extra}]"')


def check_options(options: Iterable[str], model: type[BaseModel]) -> None:
    """LangChain would drop an unknown one, or send it on."""
    known = [name for field_name, field in model.model_fields.items() for name in (field_name, field.alias) if name]
    for name in options:
        if name not in known:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, n=1))
            raise ConfigError(f"llm.options.{name} is no argument of LangChain's {model.__name__}.{hint}")

"""Defines the base class of config sections, and turns their validation errors into readable messages."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from memtrader.errors import ConfigError

Checked = TypeVar("Checked", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def keys_of(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{prefix}{name}.")


def explain(error: ValidationError, section: type[BaseModel]) -> str:
    """Describe the first error of a failed validation for the user, suggesting a key if one is misspelled."""
    problem: Mapping[str, Any] = error.errors()[0]
    key, value = ".".join(map(str, problem["loc"])), problem["input"]
    if problem["type"] == "extra_forbidden":
        while isinstance(value, dict) and value:
            inner, value = next(iter(value.items()))
            key += f".{inner}"
        keys = list(keys_of(section))
        same_name = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2].lower()]
        nearest = get_close_matches(key.lower(), same_name or keys, n=1, cutoff=0 if same_name else 0.5)
        return f"There is no setting {key}." + (f" Did you mean {nearest[0]}?" if nearest else "")
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    cause = cause[0].lower() + cause[1:]
    is_about_several_keys = problem["type"] == "value_error" and isinstance(value, dict)
    if is_about_several_keys and not key.endswith("options"):
        return f"These settings do not agree: {cause}."
    if problem["type"] == "model_type":
        cause = "it is a section, with keys of its own"
    # An address may hold a password.
    shown = "" if isinstance(value, dict) or "url" in key or "key" in key else f" = {value!r}"
    return f"{key}{shown} cannot be used: {cause}."


def checked(section: type[Checked], **flags: object) -> Checked:
    """Validate command-line flags as a `section`, raising ConfigError. A flag that is None keeps its default."""
    try:
        return section.model_validate({name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        flag, cause = str(problem["loc"][0]).replace("_", "-"), problem["msg"].replace("Input", "it")
        raise ConfigError(f"--{flag} {problem['input']} cannot be used: {cause}.") from None

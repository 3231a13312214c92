"""What may differ between a run and its resumption: nothing that would make its later days another experiment."""

from pathlib import Path

from memtrader.config import PATH_KEYS, Config, Settings
from memtrader.config.equipment import Equipment
from memtrader.errors import ConfigError

MAY_CHANGE = (
    *("run.data", "run.end", "llm.timeout", "llm.retries", "llm.concurrency", "llm.requests_per_minute"),
    *("llm.max_calls", "llm.max_cost", "llm.max_output_tokens", "llm.offline", "llm.device", "llm.training_cutoff"),
    *(f"{section}.{key}" for section in ("llm", "intake", "embeddings") for key in ("base_url", "api_key_env")),
    *("llm.prompt_price", "llm.output_price", "intake.prompt_price", "intake.output_price", "embeddings.prompt_price"),
)
MAY_CHANGE_IN_MODEL = ("address", "max_output_tokens")


def allowed_changes(folder: Path, stored: Config, wanted: Config) -> Settings:
    before, after = stored.settings(), wanted.settings()
    for key in PATH_KEYS:
        before[key] = before[key] and str((folder / before[key]).resolve())
        after[key] = after[key] and str(Path(after[key]).resolve())
    changes = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    if refused := [key for key in changes if key not in MAY_CHANGE]:
        what = "; ".join(f"{key} was {_shown(before.get(key))}, and is now {_shown(changes[key])}" for key in refused)
        raise ConfigError(
            f"A run cannot change its model or its settings halfway: {what}. Start a new run. Only limits, time-outs, "
            "prices, addresses, key names, the cutoff, the dataset's place and the end may change."
        )
    return changes


def check_equipment(templates: dict[str, str], models: dict[str, dict[str, str]], equipment: Equipment) -> None:
    for file_name, source in equipment.faculties.templates.files().items():
        if source != templates.get(file_name, source):
            raise ConfigError(
                f"The template {file_name} has changed since the run began. Restore it, or start a new run."
            )
    for job, then in models.items():
        if change := difference(then, equipment.identities[job]):
            raise ConfigError(f"The model for {job} is not the one that the run began with: {change}. Start a new run.")


def difference(then: dict[str, str], now: dict[str, str]) -> str | None:
    """What makes two identities different models, in words."""
    keys = sorted((then.keys() | now.keys()) - set(MAY_CHANGE_IN_MODEL), key=lambda key: (key != "model", key))
    # Release 0.1 did not record what a precision of "auto" came to.
    changed = (key for key in keys if then.get(key) != now.get(key) and (key, then.get(key)) != ("dtype", "auto"))
    return next((f"its {key} was {then.get(key)}, and is now {now.get(key)}" for key in changed), None)


def _shown(value: object) -> str:
    return "unset" if value is None else repr(value)

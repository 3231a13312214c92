"""Says which settings may change when a run is resumed: none that would make it another experiment."""

from collections.abc import Sequence
from pathlib import Path

from memtrader.config import PATH_KEYS, Config, Settings
from memtrader.errors import ConfigError
from memtrader.strategy.loading import located

MAY_CHANGE = (
    *("run.data", "run.end", "llm.timeout", "llm.retries", "llm.concurrency", "llm.requests_per_minute"),
    *("llm.max_calls", "llm.max_cost", "llm.max_output_tokens", "llm.offline", "llm.device", "llm.training_cutoff"),
    *(f"{section}.{key}" for section in ("llm", "intake", "embeddings") for key in ("base_url", "api_key_env")),
    *("llm.prompt_price", "llm.output_price", "intake.prompt_price", "intake.output_price", "embeddings.prompt_price"),
    *("llm.cached_price", "llm.cache_write_price", "llm.batch"),
)


def allowed_changes(folder: Path, stored: Config, wanted: Config, also: Sequence[str] = ()) -> Settings:
    before, after = stored.settings(), wanted.settings()
    for key in PATH_KEYS:
        before[key] = before[key] and str((folder / before[key]).resolve())
        after[key] = after[key] and str(Path(after[key]).resolve())
    before["run.strategy"] = located(before["run.strategy"], folder)
    changes = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    if refused := [key for key in changes if key not in (*MAY_CHANGE, *also)]:
        what = "; ".join(f"{key} was {_shown(before.get(key))}, and is now {_shown(changes[key])}" for key in refused)
        raise ConfigError(
            f"A run cannot change its model or its settings halfway: {what}. Start a new run. Only limits, time-outs, "
            "prices, addresses, key names, the cutoff, the dataset's place and the end may change."
        )
    return changes


def _shown(value: object) -> str:
    return "unset" if value is None else repr(value)

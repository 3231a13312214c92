"""Makes the forecasters that the user named."""

from collections.abc import Sequence

from memtrader.errors import ConfigError
from memtrader.fintrust.forecasters import AlwaysUp, Forecaster
from memtrader.fintrust.forecasters.language_model import LanguageModel
from memtrader.fintrust.forecasters.tone import Tone
from memtrader.llm.extras import require
from memtrader.llm.session import ModelSession

TRAINED = ("xgboost", "event", "bilstm", "transformer")
LLM, TONE = WITH_A_MODEL = ("llm", "tone")
ALWAYS_UP = "always_up"


def make_forecasters(names: Sequence[str], session: ModelSession, seed: int) -> dict[str, Forecaster]:
    """Make the named forecasters, followed by one that always says up, as a baseline for their scores."""
    if strange := [name for name in names or ["without a name"] if name not in (*TRAINED, LLM, TONE, ALWAYS_UP)]:
        raise ConfigError(f"There is no forecaster {strange[0]}, only {', '.join(TRAINED)}, {TONE} and {LLM}.")
    return {name: _make(name, session, seed) for name in (*names, ALWAYS_UP)}


def _make(name: str, session: ModelSession, seed: int) -> Forecaster:
    if name in ("xgboost", "event"):
        require("eval", what=f"The forecaster {name}")
        from memtrader.fintrust.forecasters.counts import boosted_trees, event_model

        return boosted_trees(seed) if name == "xgboost" else event_model()
    if name in TRAINED:
        require("local", what=f"The forecaster {name}")
        from memtrader.fintrust.forecasters.networks import BiLstm, SentenceReader, Transformer

        return SentenceReader(
            BiLstm if name == "bilstm" else Transformer, session.embedder.embed, seed, session.progress
        )
    if name in WITH_A_MODEL:
        return LanguageModel(session) if name == LLM else Tone(session)
    return AlwaysUp()

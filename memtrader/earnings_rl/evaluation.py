"""Scores trained policies and the baselines on calls that are later than every call used in training."""

import random
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from memtrader.earnings_rl.call_account import CallAccount, Plays, figures, mean_with_interval, replayed, returns_of
from memtrader.earnings_rl.encoder import SentenceEncoder
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.policy_folder import TrainedPolicy
from memtrader.earnings_rl.prepared import PreparedCall, estimated_share, load_calls
from memtrader.earnings_rl.settings import Recipe, TradingTerms
from memtrader.earnings_rl.training import require_libraries
from memtrader.errors import ConfigError, DataError, ModelError
from memtrader.llm.backends import open_backend
from memtrader.llm.hub import model_file
from memtrader.llm.providers import ENCODER
from memtrader.llm.session import ModelSession, OnProgress
from memtrader.rules import Action
from memtrader.text.classify import SENTIMENT, Classifier
from memtrader.text.items import Item
from memtrader.text.tasks import task_of_labels

FORMAT = 1
RANDOM_DRAWS = 10
FINBERT = "ProsusAI/finbert"
STAND_IN = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIDES = {"positive": Action.BUY, "negative": Action.SELL}


def later_calls(policies: Sequence[TrainedPolicy], paths: Sequence[Path]) -> tuple[list[PreparedCall], int]:
    """Return the calls that start after every policy's training calls, and the number of calls that do not.

    Without `paths`, the calls are read from the folders that the first policy was trained on.
    """
    sources = [(policies[0].folder.resolve() / source).resolve() for source in policies[0].record.sources]
    if not paths and (gone := [source for source in sources if not source.exists()]):
        raise DataError(f"The calls are no longer at {gone[0]}. Say where they are with --calls.")
    calls, last = load_calls(paths or sources), max(policies, key=lambda policy: policy.record.trained_until)
    if not (later := [call for call in calls if call.starts_at > last.record.trained_until]):
        raise DataError(
            f"None of the {len(calls)} call(s) begins after {last.record.trained_until:%Y-%m-%d %H:%M %Z}, when the "
            f"last that {last.folder} learned from ended. Give later --calls, or train with an earlier --until."
        )
    return later, len(calls) - len(later)


def call_named(calls: Sequence[PreparedCall], name: str | None) -> PreparedCall:
    by_name = {call.call: call for call in calls}
    if name and name not in by_name:
        near = get_close_matches(name, by_name, n=8, cutoff=0)
        raise ConfigError(f"--replay {name} is none of the test calls, which include {', '.join(near)}.")
    return by_name[name] if name else calls[-1]


def shared_terms(policies: Sequence[TrainedPolicy], cost_bps: float | None) -> TradingTerms:
    recipes = [policy.record.recipe for policy in policies]
    if len({recipe.allow_short for recipe in recipes}) > 1:
        raise ConfigError("Some of these policies may sell short and others not. Evaluate the two kinds apart.")
    if len({recipe.account for recipe in recipes}) > 1:
        raise ConfigError("Some of these policies trade the paper's account and others not. Evaluate them apart.")
    if cost_bps is None and len({recipe.cost_bps for recipe in recipes}) > 1:
        raise ConfigError("These policies were trained at different costs. Give one for all with --cost-bps.")
    cost = recipes[0].cost_bps if cost_bps is None else cost_bps
    return TradingTerms(cost_bps=cost, allow_short=recipes[0].allow_short, account=recipes[0].account)


def evaluate(
    policies: Sequence[TrainedPolicy],
    calls: Sequence[PreparedCall],
    terms: TradingTerms,
    shown: PreparedCall,
    session: ModelSession | None,
    progress: OnProgress,
) -> dict[str, Any]:
    """Return the evaluation as JSON. `session` labels sentiment, and the first policy replays the call `shown`."""
    require_libraries()
    groups = _groups(policies)
    encoders = {name: SentenceEncoder(name) for name in dict.fromkeys(p.record.recipe.encoder for p in policies)}
    labels = sentiment_actions(session, calls) if session else None
    baselines = _baselines(calls, terms, labels)
    played = dict(_played(policies, encoders, calls, terms, progress))
    rows = []
    for name, members in groups.items():
        plays = [played[member.folder] for member in members]
        by_call = returns_of(plays).mean(axis=0)
        leads = {key: mean_with_interval(by_call - returns_of(other).mean(axis=0)) for key, other in baselines.items()}
        folders, seeds = [str(member.folder) for member in members], [member.record.recipe.seed for member in members]
        rows.append({"name": name, "folders": folders, "seeds": seeds, **figures(plays, calls, terms), "leads": leads})
    return {
        "format": FORMAT,
        "calls": [call.call for call in calls],
        **terms.model_dump(),
        "estimated_share": estimated_share(calls),
        "margin": min((call.margin for call in calls if estimated_share([call])), default=None),
        "trained_on_estimates": any(policy.record.estimated_share for policy in policies),
        "sentiment_model": session and session.llm.model,
        "policies": rows,
        "baselines": {name: figures(plays, calls, terms) for name, plays in baselines.items()},
        "replay": _replay(policies[0].folder, shown, played[policies[0].folder][calls.index(shown)]),
        "warnings": [*_changed_encoders(policies, encoders), *_skipped(calls, labels or ())],
    }


def _groups(policies: Sequence[TrainedPolicy]) -> dict[str, list[TrainedPolicy]]:
    """Group the policies that differ only in their seed, and name each group by the settings that set it apart."""
    groups: dict[tuple[Recipe, str], list[TrainedPolicy]] = {}
    for policy in policies:
        recipe = policy.record.recipe.model_copy(update={"seed": 0})
        members = groups.setdefault((recipe, str(policy.record.calls)), [])
        if twin := next((member for member in members if member.record.recipe == policy.record.recipe), None):
            raise ConfigError(f"{twin.folder} and {policy.folder} are the same training, seed and all. Leave one out.")
        members.append(policy)
    differing = [key for key in Recipe.model_fields if len({getattr(recipe, key) for recipe, _ in groups}) > 1]
    named: dict[str, list[TrainedPolicy]] = {}
    for (recipe, _), members in groups.items():
        others = (f"{key} {getattr(recipe, key)}" for key in differing if key not in ("policy", "encoder"))
        name = ", ".join([recipe.policy, Path(recipe.encoder).name, *others])
        named[f"{name} ({members[0].folder})" if name in named else name] = members
    return named


def _changed_encoders(policies: Sequence[TrainedPolicy], encoders: dict[str, SentenceEncoder]) -> Iterator[str]:
    for policy in policies:
        if (encoder := encoders[policy.record.recipe.encoder]).revision != policy.record.encoder_revision:
            yield f"{encoder.name} has changed or been copied since {policy.folder} learned from its embeddings."


def _skipped(calls: Sequence[PreparedCall], labels: Sequence[Sequence[Action | None]]) -> Iterator[str]:
    for call in calls:
        if unfilled := len(call.sentences) - len(call.steps):
            yield f"{call.call}: its bars end early, so {unfilled} of its {len(call.sentences)} sentences are left out."
    if unlabelled := sum(actions.count(None) for actions in labels):
        yield f"{unlabelled} sentence(s) got no sentiment label, and so no order."


def _played(
    policies: Sequence[TrainedPolicy],
    encoders: dict[str, SentenceEncoder],
    calls: Sequence[PreparedCall],
    terms: TradingTerms,
    progress: OnProgress,
) -> Iterator[tuple[Path, list[CallAccount]]]:
    from memtrader.earnings_rl.ppo import play

    vectors = {name: encoder.embed(calls, progress) for name, encoder in encoders.items()}
    for n, policy in enumerate(policies):
        progress("playing policies", n, len(policies))
        recipe = policy.record.recipe.model_copy(update=terms.model_dump())
        episodes = [Episode.of(*pair, recipe.context) for pair in zip(calls, vectors[recipe.encoder], strict=True)]
        yield policy.folder, play(policy.folder, recipe, episodes)


def _baselines(
    calls: Sequence[PreparedCall], terms: TradingTerms, labels: Sequence[Sequence[Action | None]] | None
) -> dict[str, Plays]:
    def tossed(call: PreparedCall, draw: int) -> list[Action]:
        return random.Random(f"{call.call} {draw}").choices(list(Action), k=len(call.steps))

    strategies = {
        "never_trade": [[[Action.HOLD] * len(call.steps) for call in calls]],
        "sentiment": [[[label or Action.HOLD for label in actions] for actions in labels]] if labels else [],
        "buy_and_hold": [[[Action.BUY] * len(call.steps) for call in calls]],
        "random": [[tossed(call, draw) for call in calls] for draw in range(RANDOM_DRAWS)],
    }
    return {name: replayed(calls, terms, plays) for name, plays in strategies.items() if plays}


def _replay(folder: Path, call: PreparedCall, account: CallAccount) -> dict[str, Any]:
    steps = [
        step.model_dump(mode="json")
        | {"action": account.actions[n], "price": account.prices[n], "position": account.positions[n + 1]}
        | {"gain": account.equity[n + 1] - 1}
        for n, step in enumerate(call.steps)
    ]
    return {"call": call.call, "policy": str(folder), "steps": steps}


def default_sentiment_model() -> tuple[str, list[str]]:
    """Return the default sentiment model and any warnings. A weaker model stands in if FinBERT is unavailable."""
    try:
        model_file(FINBERT, "config.json")
    except ModelError:
        warning = (
            f"{FINBERT} could not be downloaded, so sentiment is by a model that learned from film reviews and has no "
            "neutral label. --sentiment-model names another."
        )
        return f"{ENCODER}:{STAND_IN}", [warning]
    return f"{ENCODER}:{FINBERT}", []


def sentiment_actions(session: ModelSession, calls: Sequence[PreparedCall]) -> list[list[Action | None]]:
    """Return each call's actions by sentiment: buy if a sentence is positive, sell if negative, None if unlabelled."""
    task = SENTIMENT
    if session.client().is_encoder:
        labels = open_backend(session.llm).identity()["labels"].split("\n")
        if not SIDES.keys() <= set(map(str.casefold, labels)):
            raise ConfigError(
                f"{session.llm.model} has the labels {', '.join(labels[:6])}, and not positive and negative."
            )
        task = task_of_labels(labels)
    classifier = Classifier(session.client(), session.templates, task)
    items = [Item(step.text) for call in calls for step in call.steps]
    answers = session.ask_all("sentiment", items, classifier.read)
    actions = (SIDES.get(answer.value.label.casefold(), Action.HOLD) if answer.value else None for answer in answers)
    return [[next(actions) for _ in call.steps] for call in calls]

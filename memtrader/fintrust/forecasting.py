"""Trains each forecaster on earlier calls, and tests it on later calls, both original and transformed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from memtrader.errors import DataError
from memtrader.fintrust import scoring
from memtrader.fintrust.calls import PricedCall, Split, settled, split_in_time
from memtrader.fintrust.forecasters import Forecaster, LabelledCalls
from memtrader.fintrust.negation import negated
from memtrader.fintrust.rewriting import UNKNOWN_SECTOR, Rewriter
from memtrader.fintrust.scoring import ORIGINAL, Floats, Tree
from memtrader.fintrust.transforms import ChangeCounts, Transformation
from memtrader.llm.session import OnProgress
from memtrader.tables.cells import counted
from memtrader.text.antonyms import Antonyms

FORMAT = 1
MEAN = "mean"
FEW_DATES = 20


@dataclass(frozen=True)
class _Round:
    """The training, validation and test data for one forecast horizon."""

    training: LabelledCalls
    validation: LabelledCalls
    texts: dict[str, list[str]]
    """The test calls' texts, under "original" and under the name of each transformation."""
    returns: Floats
    weights: Floats
    counts: dict[str, Any]
    unseen: list[str] | None
    """The test calls negated with antonyms that training did not use, or None if training is not augmented."""


def study(
    calls: Sequence[PricedCall],
    horizons: Sequence[int],
    forecasters: Mapping[str, Forecaster],
    rewriter: Rewriter,
    calendar: str,
    progress: OnProgress,
    augment: bool = False,
) -> dict[str, Any]:
    """Run the study, and return the JSON of `consistency forecast`. `augment` trains on negated calls too."""
    spoken = [call for call in calls if call.text]
    split = split_in_time(spoken)
    weights = scoring.resampling([call.day for call in split.test])
    rounds = {days: _round(split, days, rewriter, calendar, weights, augment) for days in horizons}
    results: dict[str, Any] = {}
    for name, forecaster in forecasters.items():
        tested = {}
        for done, (days, round_) in enumerate(rounds.items()):
            progress(f"horizons of {name}", done, len(rounds))
            tested[days] = _test(forecaster, days, round_)
        results[name] = {str(days): facts | scoring.with_intervals(tree) for days, (facts, tree) in tested.items()}
        every = [facts for facts, _ in tested.values()]
        overall = {"constant": all(f["constant"] for f in every), "unanswered": sum(f["unanswered"] for f in every)}
        results[name][MEAN] = overall | scoring.with_intervals(scoring.mean_of(tree for _, tree in tested.values()))
    unknown = [call for call in spoken if not rewriter.leaders.of(call.speaker)]
    return {
        "format": FORMAT,
        "augment": augment,
        "calls": len(calls),
        "empty_transcripts": len(calls) - len(spoken),
        "unknown_sectors": len(unknown),
        "split": {part: len(members) for part, members in vars(split).items()},
        "test_starts": str(split.test[0].day),
        "horizons": {str(days): round_.counts for days, round_ in rounds.items()},
        "forecasters": results,
        "baselines": {
            str(days): scoring.with_intervals(scoring.baselines(round_.returns, round_.weights))
            for days, round_ in rounds.items()
        },
        "warnings": list(_warnings(calls, horizons, unknown, split, results)),
    }


def _round(split: Split, horizon: int, rewriter: Rewriter, calendar: str, weights: Floats, augment: bool) -> _Round:
    priced = [
        [call for call in part if horizon in call.returns] for part in (split.training, split.validation, split.test)
    ]
    training, validation = (settled(part, horizon, split.test[0].day, calendar) for part in priced[:2])
    test = priced[2]
    if not test:
        raise DataError(f"No test call has both a close and a close_{horizon}. Choose others with --horizons.")
    if len({call.returns[horizon] > 0 for call in training}) < 2:
        raise DataError(
            f"At {horizon} days there is nothing to learn from: the {len(training)} training call(s) whose outcome is "
            f"known before {split.test[0].day} must hold both a rise and a fall. Choose others with --horizons."
        )
    returns, originals = np.array([call.returns[horizon] for call in test]), [call.text for call in test]
    speakers, labels = [call.speaker for call in test], (returns > 0).tolist()
    versions = {str(kind): rewriter.rewrite(kind, originals, speakers, labels) for kind in Transformation}
    counts = {
        "training": len(training),
        "validation": len(validation),
        "test": len(test),
        "missing_prices": sum(map(len, vars(split).values())) - sum(map(len, priced)),
        "overlapping": len(priced[0]) + len(priced[1]) - len(training) - len(validation),
        "changes": {kind: asdict(ChangeCounts.between(originals, texts)) for kind, texts in versions.items()},
    }
    learned, held = (
        LabelledCalls([c.text for c in part], [c.returns[horizon] > 0 for c in part]) for part in (training, validation)
    )
    own_weights = weights[:, [horizon in call.returns for call in split.test]]
    unseen = None
    if augment:
        taught, kept_apart = rewriter.antonyms.halves()
        learned, held = (_with_negations(part, taught) for part in (learned, held))
        unseen = [negated(text, kept_apart) for text in originals]
    return _Round(learned, held, {ORIGINAL: originals, **versions}, returns, own_weights, counts, unseen)


def _with_negations(calls: LabelledCalls, antonyms: Antonyms) -> LabelledCalls:
    pairs = zip(calls.texts, calls.rose, strict=True)
    more = [(new, not rose) for text, rose in pairs if (new := negated(text, antonyms)) != text]
    return LabelledCalls([*calls.texts, *(text for text, _ in more)], [*calls.rose, *(rose for _, rose in more)])


def _test(forecaster: Forecaster, horizon: int, round_: _Round) -> tuple[dict[str, Any], Tree]:
    forecaster.fit(round_.training, round_.validation, horizon)
    forecasts = {version: forecaster.forecast(texts) for version, texts in round_.texts.items()}
    changed = {version: list(map(str.__ne__, texts, round_.texts[ORIGINAL])) for version, texts in round_.texts.items()}
    facts = {
        "constant": len(set(forecasts[ORIGINAL]) - {None}) == 1,
        "unanswered": sum(forecast is None for answers in forecasts.values() for forecast in answers),
    }
    tree = scoring.score(forecasts, changed, round_.returns, round_.weights)
    if round_.unseen:
        weights = round_.weights * list(map(str.__ne__, round_.unseen, round_.texts[ORIGINAL]))
        tree["unseen_negation"] = scoring.flipped(forecasts[ORIGINAL], forecaster.forecast(round_.unseen), weights)
    return facts, tree


def _warnings(
    calls: Sequence[PricedCall],
    horizons: Sequence[int],
    unknown: Sequence[PricedCall],
    split: Split,
    results: Mapping[str, Any],
) -> Iterator[str]:
    yield from counted([call.place for call in calls if not call.text], "call(s) have no transcript, and are left out")
    for days in horizons:
        lacking = [call.place for call in calls if call.text and days not in call.returns]
        yield from counted(lacking, f"call(s) lack a price, and are left out at {days} days")
    yield from counted([call.place for call in unknown], UNKNOWN_SECTOR)
    firsts = {call.text: call for call in reversed(calls)}
    repeats = [call.place for call in calls if call.text and firsts[call.text] is not call]
    yield from counted(repeats, "call(s) repeat an earlier transcript, and are kept")
    if (dates := len({call.day for call in split.test})) < FEW_DATES:
        yield f"The test calls fall on only {dates} date(s), so the intervals are too narrow to trust."
    for name, result in results.items():
        if result[MEAN]["unanswered"]:
            yield f"{name} gave no readable forecast {result[MEAN]['unanswered']} time(s)."

"""Asks a day again without each of its memories. A citation says what the model named; this says what moved it."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.deciding import Decider
from memtrader.agent.question import Question, identity_in_prompts
from memtrader.errors import ModelError, RunFolderError
from memtrader.llm.backend import Backend
from memtrader.llm.cache import Cache
from memtrader.llm.meter import Usage
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer
from memtrader.prompts import as_text
from memtrader.rules import Action
from memtrader.runs import days
from memtrader.runs.changes import allowed_changes, check_equipment
from memtrader.runs.config import Config, Settings
from memtrader.runs.equipment import equip, open_models
from memtrader.runs.folder import RunFolder
from memtrader.runs.journal import Journal
from memtrader.runs.run import Run
from memtrader.text.calibration import Prior, likeliest


@dataclass(frozen=True)
class Reading:
    action: str
    """Buy, sell, hold or failed."""
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class Influence:
    id: int
    layer: str
    text: str
    cited: bool
    without: Reading
    changes_action: bool
    support: float | None
    """How much likelier the action is with this memory than without. None where the model gives no probabilities."""


@dataclass(frozen=True)
class Explanation:
    ticker: str
    date: str
    action: str
    """As the run decided."""
    asked_again: Reading
    memories: list[Influence]
    """Those that move it most come first."""
    usage: Usage
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def explain_decision(
    path: str | Path, ticker: str, day: str | date, *, settings: Settings | None = None, backend: Backend | None = None
) -> Explanation:
    """It takes a call for each recalled memory, and leaves the run as it is."""
    line, folder = Run(path).decision(ticker, day), RunFolder(Path(path))
    with folder.journal() as journal, closing(Cache()) as cache:
        manifest, config = journal.manifest(), Config.load(folder.config).with_settings(settings or {})
        allowed_changes(folder.path, manifest.config, config)
        question, prior = _question(journal, config, line)
        equipment = equip(config, open_models(config, backend), cache)
        check_equipment(manifest, equipment)
        if as_text(equipment.faculties.prompter.prompt(question)) != line["prompt"]:
            raise RunFolderError(
                f"This version cannot write that day's prompt again. Use memtrader {manifest.version}."
            )
        recalled = question.recalled
        questions = [replace(question, recalled=recalled[:n] + recalled[n + 1 :]) for n in range(len(recalled))]
        whole, *others = _read(equipment.decider, [question, *questions], prior)
    if whole.action == days.FAILED or (others and all(other.action == days.FAILED for other in others)):
        raise ModelError("Asked again, the model gave no usable decision, so nothing can be said of the memories.")
    influences = [_influence(r, whole, other, days.cited(line)) for r, other in zip(recalled, others, strict=True)]
    influences.sort(key=lambda each: (not each.changes_action, -abs(each.support or 0)))
    warnings = []
    if whole.action != days.action(line):
        warnings.append(
            f"Asked again with nothing left out, the model says {whole.action} and not {days.action(line)}. Its "
            "answers vary, so a change below may be chance."
        )
    elif config.llm.temperature and not prior:
        warnings.append("The model samples its answers (llm.temperature), so a change below may be chance.")
    usage = Usage.of(equipment.meter.spending(), 0, bool(config.prices))
    return Explanation(line["ticker"], line["date"], days.action(line), whole, influences, usage, warnings)


def _question(journal: Journal, config: Config, line: days.Line) -> tuple[Question, Prior | None]:
    ticker, query = line["ticker"], "SELECT returns, prior FROM days WHERE ticker = ? AND date = ?"
    ((returns, prior),) = journal.rows(query, ticker, line["date"])
    memories = {memory.id: memory for memory in journal.memories(ticker)}
    parts = ("age", "relevance", "recency", "importance", "score", "reserved")
    recalled = tuple(
        Recalled(replace(memories[r["id"]], layer=Layer(r["layer"])), *(r[part] for part in parts))
        for r in line["recalled"]
    )
    who = identity_in_prompts(config.agent, ticker, journal.manifest().origin.names[ticker])
    changes = {int(span): change for span, change in json.loads(returns).items()}
    question = Question(*who, line["stance"], line["position"], changes, recalled)
    return question, Prior(**json.loads(prior)) if prior else None


def _read(decider: Decider, questions: Sequence[Question], prior: Prior | None) -> list[Reading]:
    """A calibrated run needs only the scores of the actions, which the day's own prior corrects."""
    if isinstance(decider, CalibratedDecider) and prior:
        picks = [answer.value for answer in decider.score_actions("action", questions)]
        chances = [pick and dict(zip(map(str, Action), prior.correct(pick.scores), strict=True)) for pick in picks]
        return [Reading(likeliest(each), each) if each else Reading(days.FAILED) for each in chances]
    decisions = [verdict.answer.value for verdict in decider.decide(questions, [prior] * len(questions))]
    return [Reading(decision.action.value if decision else days.FAILED) for decision in decisions]


def _influence(recalled: Recalled, whole: Reading, without: Reading, cited: Sequence[int]) -> Influence:
    memory, support = recalled.memory, None
    if whole.probabilities and without.probabilities:
        support = whole.probabilities[whole.action] - without.probabilities[whole.action]
    changes = without.action not in (whole.action, days.FAILED)
    return Influence(memory.id, memory.layer.value, memory.text, memory.id in cited, without, changes, support)

"""Asks a run's model about a past day again, with that day's question changed. The run stays as it is."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.question import Question, identity_in_prompts
from memtrader.config import Config, Settings
from memtrader.config.changes import allowed_changes, check_equipment
from memtrader.config.equipment import Equipment, equip, open_models
from memtrader.errors import RunFolderError
from memtrader.journal import days
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.llm.backend import Backend
from memtrader.llm.cache import Cache
from memtrader.llm.meter import Usage
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer
from memtrader.prompts import as_text
from memtrader.rules import Action
from memtrader.text.calibration import Prior, likeliest


@dataclass(frozen=True)
class Reading:
    action: str
    """Buy, sell, hold or failed."""
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class Reopened:
    journal: Journal
    config: Config
    equipment: Equipment

    def question(self, line: days.Line) -> tuple[Question, Prior | None]:
        """Of a day in full, with the prior that corrected its scores."""
        journal = self.journal
        ticker, query = line["ticker"], "SELECT returns, prior FROM days WHERE ticker = ? AND date = ?"
        ((returns, prior),) = journal.rows(query, ticker, line["date"])
        memories = {memory.id: memory for memory in journal.memories(ticker)}
        parts = ("age", "relevance", "recency", "importance", "score", "reserved")
        recalled = tuple(
            Recalled(replace(memories[r["id"]], layer=Layer(r["layer"])), *(r[part] for part in parts))
            for r in line["recalled"]
        )
        who = identity_in_prompts(self.config.agent, ticker, journal.manifest().origin.names[ticker])
        changes = {int(span): change for span, change in json.loads(returns).items()}
        question = Question(*who, line["stance"], line["position"], changes, recalled)
        if as_text(self.equipment.faculties.prompter.prompt(question)) != line["prompt"]:
            version = journal.manifest().version
            raise RunFolderError(f"This version cannot write that day's prompt again. Use memtrader {version}.")
        return question, Prior(**json.loads(prior)) if prior else None

    def read(self, questions: Sequence[Question], prior: Prior | None) -> list[Reading]:
        """A calibrated run needs only the scores of the actions, which the day's own prior corrects."""
        decider = self.equipment.decider
        if isinstance(decider, CalibratedDecider) and prior:
            picks = [answer.value for answer in decider.score_actions("action", questions)]
            chances = [pick and dict(zip(map(str, Action), prior.correct(pick.scores), strict=True)) for pick in picks]
            return [Reading(likeliest(each), each) if each else Reading(days.FAILED) for each in chances]
        decisions = [verdict.answer.value for verdict in decider.decide(questions, [prior] * len(questions))]
        return [Reading(decision.action.value if decision else days.FAILED) for decision in decisions]

    def usage(self) -> Usage:
        return Usage.of(self.equipment.meter.spending(), 0, bool(self.config.prices))


@contextmanager
def reopened(path: Path, settings: Settings | None, backend: Backend | None) -> Iterator[Reopened]:
    folder = RunFolder(path)
    with folder.journal() as journal, closing(Cache()) as cache:
        manifest, config = journal.manifest(), Config.load(folder.config).with_settings(settings or {})
        allowed_changes(folder.path, manifest.config, config)
        models = open_models(config, backend)
        check_equipment(manifest.templates, manifest.models, equip(config, models, cache))
        # From the cache, a day as it was would always get its old answer, however much the model's answers vary.
        afresh = config.with_settings({"llm.repeat": config.llm.repeat + 1})
        yield Reopened(journal, config, equip(afresh, models, cache))

"""Asks a run's model about a past day again, with that day's briefing changed. The run stays as it is."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memtrader.agent.briefing import Briefing, identity_in_prompts
from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.context import Context
from memtrader.agent.services import AgentServices
from memtrader.config import AGENT, Config, Settings
from memtrader.config.changes import allowed_changes
from memtrader.config.strategies import agent_services
from memtrader.errors import ConfigError, RunFolderError
from memtrader.journal import decisions as logged
from memtrader.journal.database import Journal
from memtrader.journal.folder import RunFolder
from memtrader.journal.recorder import reopen_models
from memtrader.llm.backend import Backend
from memtrader.llm.session import ModelSession
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import Layer
from memtrader.prompts import as_text
from memtrader.rules import FAILED, Action
from memtrader.text.calibration import Prior, likeliest


@dataclass(frozen=True)
class Choice:
    action: str
    """Buy, sell, hold or failed."""
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class ReopenedRun:
    journal: Journal
    config: Config
    agent: AgentServices
    models: ModelSession

    def briefing(self, line: logged.DecisionRecord) -> tuple[Briefing, Prior | None]:
        """Of a day in full, with the prior that corrected its scores."""
        journal = self.journal
        ticker = line["ticker"]
        (row,) = journal.day_rows(ticker, line["date"])
        memories = {memory.id: memory for memory in journal.memories(ticker)}
        parts = ("age", "relevance", "recency", "importance", "score", "reserved")
        recalled = tuple(
            Recalled(replace(memories[r["id"]], layer=Layer(r["layer"])), *(r[part] for part in parts))
            for r in line["recalled"]
        )
        who = identity_in_prompts(self.config.agent, ticker, journal.manifest().origin.names[ticker])
        changes = {int(span): change for span, change in json.loads(row["returns"]).items()}
        context = Context.model_validate_json(row["context"]) if row["context"] else None
        briefing = Briefing(*who, line["stance"], line["position"], changes, (), context)
        briefing = briefing.keeping(recalled)
        if as_text(self.agent.prompter.prompt(briefing)) != line["prompt"]:
            version = journal.manifest().version
            raise RunFolderError(f"This version cannot write that day's prompt again. Use memtrader {version}.")
        return briefing, Prior(**json.loads(row["prior"])) if row["prior"] else None

    def read(self, briefings: Sequence[Briefing], prior: Prior | None) -> list[Choice]:
        """A calibrated run needs only the scores of the actions, which the day's own prior corrects."""
        decider = self.agent.decider
        if isinstance(decider, CalibratedDecider) and prior:
            picks = [answer.value for answer in decider.score_actions("action", briefings)]
            chances = [pick and dict(zip(map(str, Action), prior.correct(pick.scores), strict=True)) for pick in picks]
            return [Choice(likeliest(each), each) if each else Choice(FAILED) for each in chances]
        decisions = [verdict.answer.value for verdict in decider.decide(briefings, [prior] * len(briefings))]
        return [Choice(decision.action.value if decision else FAILED) for decision in decisions]


@contextmanager
def reopened(path: Path, settings: Settings | None, backend: Backend | None) -> Iterator[ReopenedRun]:
    folder = RunFolder(path)
    with folder.journal() as journal:
        manifest, config = journal.manifest(), Config.load(folder.config).with_settings(settings or {})
        if manifest.config.run.strategy != AGENT:
            raise ConfigError(f"Only the memory agent can be asked again, and {path} is a run of another strategy.")
        allowed_changes(folder.path, manifest.config, config)
        with reopen_models(config, journal, backend) as models:
            agent_services(config, models)
        # From the cache, a day as it was would always get its old answer, however much the model's answers vary.
        afresh = config.with_settings({"llm.repeat": config.llm.repeat + 1})
        with ModelSession(afresh.models(), backend) as models:
            yield ReopenedRun(journal, config, agent_services(afresh, models), models)

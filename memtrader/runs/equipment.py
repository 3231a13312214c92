"""Builds what a config describes for the agents: clients, embedder, templates. No weights load here."""

from dataclasses import dataclass

from memtrader.agent.agent import Faculties
from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.config import Mode
from memtrader.agent.deciding import Decider, GeneratingDecider
from memtrader.agent.intake import Intake
from memtrader.agent.question import Prompter
from memtrader.agent.rehearsal import rehearse
from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend
from memtrader.llm.backends import open_backend
from memtrader.llm.cache import Cache
from memtrader.llm.client import Client
from memtrader.llm.embeddings import Embedder
from memtrader.prompts import Templates
from memtrader.runs.config import Config


@dataclass(frozen=True)
class Equipment:
    faculties: Faculties
    decider: Decider
    mode: Mode
    models: dict[str, dict[str, str]]
    """The identity of each model, by its job."""


def equip(config: Config, cache: Cache, backend: Backend | None) -> Equipment:
    """`backend` stands in for `llm.model`."""
    templates = Templates(config.prompts.folder)
    client = intake_client = Client(backend or open_backend(config.llm), cache, templates)
    if config.intake.model not in (None, config.llm.model):
        intake_backend = open_backend(config.llm.model_copy(update={"model": config.intake.model}))
        intake_client = Client(intake_backend, cache, templates)
    mode = config.agent.mode or ("calibrated" if client.has_probabilities else "generate")
    if mode == "calibrated" and not client.has_probabilities:
        raise ConfigError("agent.mode = calibrated needs probabilities, which this model does not give. Use generate.")
    prompter = Prompter(config.agent, mode, config.rules, templates)
    rehearse(prompter, templates)
    decider: Decider = GeneratingDecider(client, prompter)
    if mode == "calibrated":
        decider = CalibratedDecider(client, prompter, templates, config.agent.prior_days)
    embedder = Embedder(config.embeddings, cache)
    intake = Intake(config.intake, intake_client, templates)
    return Equipment(
        Faculties(config.agent, config.rules, templates, prompter, intake, client, embedder),
        decider,
        mode,
        {"decisions": client.identity, "intake": intake_client.identity, "embeddings": embedder.identity},
    )

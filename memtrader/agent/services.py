"""What the agent uses for every ticker. No weights load here."""

from collections.abc import Sequence
from dataclasses import replace

from memtrader.agent.briefing import Briefing, Prompter
from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.config import AgentConfig, IntakeConfig, Mode
from memtrader.agent.deciding import Decider, GeneratingDecider, PatternDecider
from memtrader.agent.intake import Intake
from memtrader.agent.newsworthiness import Newsworthiness
from memtrader.agent.patterns import Experiences
from memtrader.agent.rehearsal import rehearse
from memtrader.agent.surroundings import surroundings
from memtrader.agent.vectors import MemoryVectors
from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend, Generation, ScoringBackend
from memtrader.llm.backends.in_process import VllmBackend
from memtrader.llm.backends.served import ServedBackend
from memtrader.llm.client import Answer
from memtrader.llm.providers import ENCODER, split_model
from memtrader.llm.session import ModelSession
from memtrader.memory.layers import PATTERN, MemoryConfig
from memtrader.rules import Rules
from memtrader.text.classify import SENTIMENT, encoder_words


class MemoryServices:
    """With no language model, so that patterns alone decide."""

    def __init__(
        self, config: AgentConfig, intake: IntakeConfig, memory: MemoryConfig, rules: Rules, models: ModelSession
    ) -> None:
        self.config, self.memory, self.rules, self.templates = config, memory, rules, models.templates
        self.embedder = models.memory_embedder
        self.vectors = MemoryVectors(self.embedder, is_halved=config.preset != "classic")
        self.experiences = Experiences(self.vectors)
        newsworthiness = Newsworthiness(models.embedder) if intake.ranking == "meaning" else None
        self.intake = Intake(intake, self.templates, None, None, newsworthiness)
        self.surroundings = surroundings
        self.decider: Decider = PatternDecider(rules)
        self.has_context = config.preset != "classic" or memory.patterns

    def fit(self, briefing: Briefing) -> tuple[Briefing, int]:
        """What the decider is shown, here the patterns alone, and how many memories had no room."""
        return briefing.keeping(recalled for recalled in briefing.recalled if recalled.memory.kind == PATTERN), 0

    def review(self, requests: Sequence[Generation]) -> Sequence[Answer[str] | None]:
        return [None] * len(requests)


class AgentServices(MemoryServices):
    def __init__(
        self,
        config: AgentConfig,
        intake: IntakeConfig,
        memory: MemoryConfig,
        rules: Rules,
        fee: float,
        models: ModelSession,
    ) -> None:
        if any(split_model(models.settings.jobs[job].model)[0] == ENCODER for job in ("decisions", "intake")):
            raise ConfigError("An encoder can neither decide nor summarize. Give its folder as intake.sentiment_model.")
        if (folder := intake.sentiment_model) and not models.is_stand_in:
            if not intake.sentiment:
                raise ConfigError("intake.sentiment_model has no use while intake.sentiment is false.")
            if not (folder / "config.json").is_file():
                raise ConfigError(
                    f"intake.sentiment_model: {folder} is not a folder that memtrader text finetune made."
                )
            if models.labeller.is_encoder:
                encoder_words(models.labeller.identity, SENTIMENT)
        # A stand-in cannot tell which modes the real model allows.
        self.mode = config.mode if config.mode and models.is_stand_in else mode_of(config, models.backend())
        self.client, self.reader, self.labeller = models.client(), models.client("intake"), models.labeller
        super().__init__(config, intake, memory, rules, models)
        self.intake = replace(self.intake, client=self.reader, labeller=self.labeller)
        self.prompter = Prompter(config, self.mode, rules, fee, self.templates)
        rehearse(self.prompter, self.templates)
        self.decider = GeneratingDecider(self.client, self.prompter)
        if self.mode == "calibrated":
            self.decider = CalibratedDecider(self.client, self.prompter, self.templates, config)

    def fit(self, briefing: Briefing) -> tuple[Briefing, int]:
        fitted = self.prompter.fit(briefing)
        return fitted, len(briefing.recalled) - len(fitted.recalled)

    def review(self, requests: Sequence[Generation]) -> Sequence[Answer[str] | None]:
        return self.client.write("extended reflection", requests)


def usual_mode(model: Backend | str) -> Mode:
    """Calibration is for small models, and whoever runs vLLM has room for one that can be asked outright."""
    if isinstance(model, str):
        return "calibrated" if split_model(model)[0] == "transformers" else "generate"
    return "calibrated" if isinstance(model, ScoringBackend) and not isinstance(model, VllmBackend) else "generate"


def mode_of(config: AgentConfig, backend: Backend) -> Mode:
    is_exact = isinstance(backend, ScoringBackend)
    if config.mode is None:
        return usual_mode(backend)
    has_probabilities = is_exact or (isinstance(backend, ServedBackend) and backend.most_top_tokens)
    if config.mode == "calibrated" and not has_probabilities:
        raise ConfigError("agent.mode = calibrated needs probabilities, which this model does not give. Use generate.")
    return config.mode

"""What the agent uses for every ticker. No weights load here."""

from memtrader.agent.briefing import Prompter
from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.config import AgentConfig, IntakeConfig, Mode
from memtrader.agent.deciding import Decider, GeneratingDecider
from memtrader.agent.intake import Intake
from memtrader.agent.rehearsal import rehearse
from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend, ScoringBackend
from memtrader.llm.backends.in_process import VllmBackend
from memtrader.llm.backends.served import ServedBackend
from memtrader.llm.providers import ENCODER, split_model
from memtrader.llm.session import ModelSession
from memtrader.memory.layers import MemoryConfig
from memtrader.rules import Rules
from memtrader.text.classify import SENTIMENT, encoder_words


class AgentServices:
    def __init__(
        self, config: AgentConfig, intake: IntakeConfig, memory: MemoryConfig, rules: Rules, models: ModelSession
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
            encoder_words(models.labeller.identity, SENTIMENT)
        self.config, self.memory, self.rules, self.templates = config, memory, rules, models.templates
        # A stand-in cannot tell which modes the real model allows.
        self.mode = config.mode if config.mode and models.is_stand_in else mode_of(config, models.backend())
        self.client = models.client()
        self.intake = Intake(intake, models.client("intake"), self.templates, models.labeller)
        self.embedder = models.embedder
        self.prompter = Prompter(config, self.mode, rules, self.templates)
        rehearse(self.prompter, self.templates)
        self.decider: Decider = GeneratingDecider(self.client, self.prompter)
        if self.mode == "calibrated":
            self.decider = CalibratedDecider(self.client, self.prompter, self.templates, config)


def mode_of(config: AgentConfig, backend: Backend) -> Mode:
    is_exact = isinstance(backend, ScoringBackend)
    if config.mode is None:
        # Calibration is for small models, and whoever runs vLLM has room for one that can be asked outright.
        return "calibrated" if is_exact and not isinstance(backend, VllmBackend) else "generate"
    has_probabilities = is_exact or (isinstance(backend, ServedBackend) and backend.most_top_tokens)
    if config.mode == "calibrated" and not has_probabilities:
        raise ConfigError("agent.mode = calibrated needs probabilities, which this model does not give. Use generate.")
    return config.mode

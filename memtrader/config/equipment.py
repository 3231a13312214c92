"""Builds what a config describes for the agents: clients, embedder, templates. No weights load here."""

from collections.abc import Iterable
from dataclasses import dataclass

from memtrader.agent.agent import Faculties
from memtrader.agent.calibrated import CalibratedDecider
from memtrader.agent.config import Mode
from memtrader.agent.deciding import Decider, GeneratingDecider
from memtrader.agent.intake import Intake
from memtrader.agent.question import Prompter
from memtrader.agent.rehearsal import rehearse
from memtrader.config import Config
from memtrader.errors import ConfigError
from memtrader.keys import load_keys, without_keys
from memtrader.llm.backend import Backend, ScoringBackend
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.encoder import EncoderBackend
from memtrader.llm.backends.in_process import InProcessBackend, VllmBackend
from memtrader.llm.backends.served import ServedBackend
from memtrader.llm.cache import Cache
from memtrader.llm.channel import Line
from memtrader.llm.client import Client
from memtrader.llm.config import ENCODER, is_served
from memtrader.llm.dispatch import Dispatcher
from memtrader.llm.embeddings import Embedder, Encoder
from memtrader.llm.encoders import HostedEncoder, open_encoder
from memtrader.llm.meter import Meter, Spending
from memtrader.prompts import Templates
from memtrader.text.classify import SENTIMENT, encoder_words


@dataclass(frozen=True)
class Models:
    decisions: Backend
    intake: Backend
    encoder: Encoder
    mode: Mode
    labeller: Backend | None = None
    """For sentiment, in place of intake's model."""


@dataclass(frozen=True)
class Equipment:
    faculties: Faculties
    decider: Decider
    mode: Mode
    identities: dict[str, dict[str, str]]
    """Of each model, by its job."""
    meter: Meter
    dispatcher: Dispatcher


def open_models(config: Config, backend: Backend | None = None, will_call: bool = True) -> Models:
    """`backend` stands in for `llm.model`. Models that will not be called need neither keys nor packages."""
    decisions = intake = backend or open_backend(config.llm)
    if config.intake_llm != config.llm:
        intake = open_backend(config.intake_llm, "intake")
    if isinstance(decisions, EncoderBackend) or isinstance(intake, EncoderBackend):
        raise ConfigError("An encoder can neither decide nor summarize. Give its folder as intake.sentiment_model.")
    labeller = _labeller(config)
    encoder, mode = open_encoder(config.embeddings, config.llm), _mode(config, decisions)
    load_keys([config.llm.api_key_env, config.intake.api_key_env, config.embeddings.api_key_env])
    for key, value in config.settings().items():
        if ".options." in key and without_keys(str(value)) != str(value):
            raise ConfigError(f"{key} holds one of your keys, and the config is saved with the run. Use api_key_env.")
    if will_call and not config.llm.offline:
        for model in (decisions, intake, labeller):
            if isinstance(model, ServedBackend | InProcessBackend):
                model.prepare()
        encoder.prepare()
    return Models(decisions, intake, encoder, mode, labeller)


def equip(
    config: Config, models: Models, cache: Cache, spent: Iterable[Spending] = (), unsaid: Iterable[str] = ()
) -> Equipment:
    """`unsaid` are notes on replies that are not to be logged."""
    llm, templates = config.llm, Templates(config.prompts.folder)
    meter, dispatcher = Meter(config.prices, llm.max_calls, llm.max_cost, spent), Dispatcher(llm)
    said = set(unsaid)

    def line(job: str, model: object, max_output_tokens: int) -> Line:
        is_remote = isinstance(model, ServedBackend | HostedEncoder)
        return Line(job, meter, dispatcher if is_remote else None, max_output_tokens, llm.offline, said)

    deciding = line("decisions", models.decisions, llm.max_output_tokens)
    client = Client(models.decisions, cache, templates, deciding, llm.repeat)
    intake_client = Client(models.intake, cache, templates, line("intake", models.intake, llm.max_output_tokens))
    prompter = Prompter(config.agent, models.mode, config.rules, templates)
    rehearse(prompter, templates)
    decider: Decider = GeneratingDecider(client, prompter)
    if models.mode == "calibrated":
        decider = CalibratedDecider(client, prompter, templates, config.agent)
    hosted = line("embeddings", models.encoder, 0) if is_served(config.embeddings.model) else None
    embedder = Embedder(models.encoder, cache, hosted)
    labeller = Client(models.labeller, cache, templates, line("sentiment", None, 0)) if models.labeller else None
    intake = Intake(config.intake, intake_client, templates, labeller)
    faculties = Faculties(config.agent, config.rules, templates, prompter, intake, client, embedder)
    identities = {"decisions": client.identity, "intake": intake_client.identity, "embeddings": embedder.identity}
    identities |= {"sentiment": labeller.identity} if labeller else {}
    return Equipment(faculties, decider, models.mode, identities, meter, dispatcher)


def _labeller(config: Config) -> Backend | None:
    if not (folder := config.intake.sentiment_model):
        return None
    if not config.intake.sentiment:
        raise ConfigError("intake.sentiment_model has no use while intake.sentiment is false.")
    if not (folder / "config.json").is_file():
        raise ConfigError(f"intake.sentiment_model: {folder} is not a folder that memtrader text finetune made.")
    labeller = EncoderBackend(config.llm.model_copy(update={"model": f"{ENCODER}:{folder.resolve()}"}))
    encoder_words(labeller.identity(), SENTIMENT)
    return labeller


def _mode(config: Config, backend: Backend) -> Mode:
    is_exact = isinstance(backend, ScoringBackend)
    if config.agent.mode is None:
        # Calibration is for small models, and whoever runs vLLM has room for one that can be asked outright.
        return "calibrated" if is_exact and not isinstance(backend, VllmBackend) else "generate"
    has_probabilities = is_exact or (isinstance(backend, ServedBackend) and backend.most_top_tokens)
    if config.agent.mode == "calibrated" and not has_probabilities:
        raise ConfigError("agent.mode = calibrated needs probabilities, which this model does not give. Use generate.")
    return config.agent.mode

"""Makes the strategy that a config names."""

from memtrader.agent.services import AgentServices
from memtrader.config import Config
from memtrader.llm.backend import Backend
from memtrader.llm.session import ModelSession


def agent_services(config: Config, models: ModelSession) -> AgentServices:
    return AgentServices(config.agent, config.intake, config.rules, models)


def check_strategy(config: Config, backend: Backend | None, will_call: bool = True) -> None:
    """Raises now what a missing key or extra would raise after a long wait."""
    with ModelSession(config.models(), backend, will_call=will_call) as models:
        agent_services(config, models)

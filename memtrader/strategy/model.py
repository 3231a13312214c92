"""The interface through which a strategy calls the run's language model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from memtrader.errors import MemtraderError, ReplyError
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer
from memtrader.llm.replies import InvalidReplyError, json_object
from memtrader.llm.session import ModelSession
from memtrader.prompts import Message
from memtrader.strategy.activity import ANY_TICKER, Activity
from memtrader.text.classify import sentiments

T = TypeVar("T")
ASK = "ask"


class Model:
    """The run's language model, from `day.model`. Requests are cached, journalled and counted against the caps."""

    def __init__(self, models: ModelSession, tickers: Sequence[str], activity: Activity) -> None:
        self._models, self._tickers, self._activity = models, tickers, activity

    def ask(self, prompt: str, schema: type[BaseModel] | None = None, *, system: str = "", ticker: str = "") -> Any:
        """Send a prompt, and return the reply's text or, if `schema` is a pydantic model, an instance of that model.

        `ticker` files the request under that ticker's decision. An invalid reply gets one request to repair it, and
        then raises `ReplyError`.
        """
        (answer,) = self._ask({ticker: prompt}, schema, system)
        if answer.problem:
            raise ReplyError(f"The model gave no valid reply: {answer.problem}.")
        return answer.value

    def ask_each(
        self, prompts: Mapping[str, str], schema: type[BaseModel] | None = None, *, system: str = ""
    ) -> dict[str, Any]:
        """Send one prompt for each ticker, all at once, and return the replies keyed by ticker.

        A ticker that gets no valid reply is left out of the result, and its decision counts as failed unless the
        strategy gives it a signal.
        """
        answers = zip(prompts, self._ask(prompts, schema, system), strict=True)
        return {ticker: answer.value for ticker, answer in answers if not answer.problem}

    def sentiments(self, texts: Sequence[str], *, ticker: str = "") -> list[str | None]:
        """Label each text `positive`, `negative` or `neutral`, or None if the model's answer is unreadable.

        The labels come from `intake.sentiment_model` if it is set, and otherwise from the language model.
        """
        if not texts:
            return []
        models = self._models
        answers = self._recorded(
            [ticker] * len(texts), lambda: sentiments(models.labeller, models.templates, texts, "sentiment")
        )
        return [answer.value.label if answer.value else None for answer in answers]

    def _ask(self, prompts: Mapping[str, str], schema: type[BaseModel] | None, system: str) -> list[Answer[Any]]:
        if not isinstance(prompts, Mapping) or not all(isinstance(text, str) for text in (*prompts.values(), system)):
            raise TypeError("a prompt is text, and ask_each takes a dict of them by ticker")
        opening, form = (Message("system", system),) if system else (), None if schema is None else _strict(schema)
        requests = [Generation((*opening, Message("user", prompt)), form) for prompt in prompts.values()]

        def send() -> list[Answer[Any]]:
            if schema is None:
                return self._models.client().write(ASK, requests)
            return self._models.client().write_json(ASK, requests, [partial(_parsed, schema)] * len(requests))

        return self._recorded(list(prompts), send) if prompts else []

    def _recorded(self, tickers: Sequence[str], send: Callable[[], list[Answer[T]]]) -> list[Answer[T]]:
        try:
            answers = send()
        except MemtraderError as fault:
            self._activity.fault = fault
            raise
        otherwise = self._tickers[0] if len(self._tickers) == 1 else ANY_TICKER
        for given, answer in zip(tickers, answers, strict=True):
            ticker = given if given in self._tickers else otherwise
            self._activity.exchanges[ticker] += answer.exchanges
            if answer.problem:
                self._activity.problems[ticker] = answer.problem
        return answers


def _strict(schema: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON schema in the strict form that hosted providers demand: every key required, and no others."""
    from openai import pydantic_function_tool

    if not isinstance(schema, type) or not issubclass(schema, BaseModel):
        raise TypeError(f"a schema is a subclass of pydantic.BaseModel, not {schema!r:.60}")
    return dict(pydantic_function_tool(schema)["function"]["parameters"])


def _parsed(schema: type[BaseModel], reply: str) -> BaseModel:
    try:
        return schema.model_validate(json_object(reply))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidReplyError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None

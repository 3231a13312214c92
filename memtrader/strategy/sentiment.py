"""The sentiment strategy, which buys if the day has more positive news than negative, and sells if it has less."""

from collections import Counter

from memtrader.market.documents import Kind
from memtrader.rules import FAILED, Action
from memtrader.strategy.day import Day
from memtrader.strategy.signal import Signal
from memtrader.text.cleaning import clean

CHARACTERS_READ = 800


class Sentiment:
    def decide(self, day: Day) -> dict[str, Signal]:
        return {ticker: _signal(_labels(day, ticker)) for ticker in day.tickers}


def _labels(day: Day, ticker: str) -> Counter[str | None]:
    """Count the sentiment labels of the day's news. A model labels only the items that the dataset has not labelled."""
    news = [document for document in day.documents(ticker) if document.kind is Kind.NEWS]
    unlabelled = (clean(item.title, item.text)[1][:CHARACTERS_READ] for item in news if not item.sentiment)
    read = day.model.sentiments([text for text in unlabelled if text], ticker=ticker)
    return Counter([*(item.sentiment for item in news if item.sentiment), *read])


def _signal(labels: Counter[str | None]) -> Signal:
    if not labels:
        return Signal(Action.HOLD, reason="There is no news.")
    if labels[None] == labels.total():
        return Signal(FAILED, reason="the model gave no readable label to any of the day's news")
    counts = ", ".join(f"{count} {label or 'unread'}" for label, count in labels.most_common())
    return Signal(Action.following(labels["positive"] - labels["negative"]), reason=f"The day's news: {counts}.")

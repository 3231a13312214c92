"""Recognises by their words the kinds of text that matter for links: comments, market data, and stakes."""

import re
from functools import lru_cache

from memtrader.text.sentences import sentences

_COMMENT = re.compile(
    r"\?|\b(?:stocks|etfs?|final trades|price target|deep dive|market (?:size|today|to)|should know|to (?:buy|watch)$"
    r"|highlights|top picks|wall street|s&p|dow|nasdaq(?!:)|(?:reminds|alerts) investors|you|your"
    r"|here(?:'s| is| are))\b",
    re.IGNORECASE,
)
_MARKET_DATA = re.compile(
    r"\b(?:options? (?:activity|trad\w+|sweep|scanner|data|history)|(?:call|put) options?|whale (?:alert|trade)s?"
    r"|strike price|technical analysis|support level|bulls|intraday|(?:is|was) trading at|opens at|short interest"
    r"|p/?e ratio|p/e|(?:industry|sector) peers|pivot levels?|(?:bull|bear)ish targets|trading signal"
    r"|industry averages?|money flows|annual(?:ized)? return|most-searched|net worth|live on cnbc"
    r"|invested in this|would have made)\b",
    re.IGNORECASE,
)
_PENDING = re.compile(
    r"\b(?:would|if|unless|should(?! you| i\b| invest)|could|stands? to|lobb\w+|oppos\w+|backs|urg\w+|petition\w*"
    r"|bid(?:s|ding)?|bets?|await\w*|pending|propos\w+|vot(?:e|es|ers)|ballot|rul(?:e|ing)|decid\w+|decision|verdict"
    r"|hearing|trial|jury|plaintiff|defendant|claimant|tender|referendum|contest|candidate|contender|judges?|court"
    r"|will .{1,40}(?:day|days|soon)|due to|at stake|(?:hang|hinge|ride|turn)s? on|(?:this|next) week)\b",
    re.IGNORECASE,
)
_RELIANCE = re.compile(
    r"\b(?:supplier|customer|competitor|rival|partner|vendor|licensee|accounted for|made up"
    r"|depends?|rel(?:y|ies)|(?:most|all|half|bulk) of (?:our|its)"
    r"|(?:our|its) (?:only|sole|main|largest|biggest|chief|principal)"
    r"|we (?:buy|sell|purchase|own|hold|grow|mine|produce|import|export|ship|rent|charter))\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def is_comment(text: str) -> bool:
    """Tell whether a text opens as an opinion, a list of stocks or a round-up of the market does."""
    return any(map(_COMMENT.search, sentences(text)[:1]))


@lru_cache(maxsize=4096)
def is_market_data(text: str) -> bool:
    """Tell whether a text is a routine piece on prices, ratios or trades, whose next issue differs only in figures."""
    return bool(_MARKET_DATA.search(text))


@lru_cache(maxsize=4096)
def is_pending(text: str) -> bool:
    """Tell whether a text speaks of an event that is yet to be decided."""
    return bool(_PENDING.search(text))


@lru_cache(maxsize=4096)
def tells_of_reliance(text: str) -> bool:
    """Tell whether a text says what a company buys, sells, owns or depends on."""
    return bool(_RELIANCE.search(text))

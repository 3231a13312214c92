"""Infers a ticker's exchange, currency and benchmark from its symbol. Most suffixes and symbols are Yahoo's."""

import re
from typing import NamedTuple

from memtrader.market.calendar import FIVE_DAY, FOREX, SEVEN_DAY


class Venue(NamedTuple):
    """The trading calendar and the usual benchmark of the place where a ticker trades."""

    calendar: str
    benchmark: str | None


NEW_YORK = Venue("XNYS", "SPY")
_BY_SUFFIX = {
    "AS": Venue("XAMS", "^AEX"),
    "AX": Venue("XASX", "^AXJO"),
    "BO": Venue("XBOM", "^BSESN"),
    "BR": Venue("XBRU", "^BFX"),
    "CO": Venue("XCSE", "^OMXC25"),
    "DE": Venue("XETR", "^GDAXI"),
    "F": Venue("XFRA", "^GDAXI"),
    "HE": Venue("XHEL", "^OMXH25"),
    "HK": Venue("XHKG", "^HSI"),
    "JK": Venue("XIDX", "^JKSE"),
    "JO": Venue("XJSE", None),
    "KQ": Venue("XKRX", "^KQ11"),
    "KS": Venue("XKRX", "^KS11"),
    "L": Venue("XLON", "^FTSE"),
    "MC": Venue("XMAD", "^IBEX"),
    "MI": Venue("XMIL", "FTSEMIB.MI"),
    "MX": Venue("XMEX", "^MXX"),
    "NS": Venue("XBOM", "^NSEI"),
    "NZ": Venue("XNZE", "^NZ50"),
    "OL": Venue("XOSL", None),
    "PA": Venue("XPAR", "^FCHI"),
    "SA": Venue("BVMF", "^BVSP"),
    "SH": Venue("XSHG", "000001.SS"),
    "SI": Venue("XSES", "^STI"),
    "SS": Venue("XSHG", "000001.SS"),
    "ST": Venue("XSTO", "^OMX"),
    "SW": Venue("XSWX", "^SSMI"),
    "SZ": Venue("XSHG", "399001.SZ"),
    "T": Venue("XTKS", "^N225"),
    "TO": Venue("XTSE", "^GSPTSE"),
    "TW": Venue("XTAI", "^TWII"),
    "TWO": Venue("XTAI", "^TWII"),
    "V": Venue("XTSE", "^GSPTSE"),
    "VI": Venue("XWBO", "^ATX"),
    "XSHE": Venue("XSHG", "399001.SZ"),
    "XSHG": Venue("XSHG", "000001.SS"),
}
# GBX and ZAC are pence and cents.
_QUOTED_IN = {
    "USD": f"XNYS XNAS NYSE NASDAQ {SEVEN_DAY} {FIVE_DAY} {FOREX}",
    "EUR": "XAMS XBRU XETR XFRA XHEL XMAD XMIL XPAR XWBO XLIS XDUB",
    "AUD": "XASX",
    "BRL": "BVMF",
    "CAD": "XTSE",
    "CHF": "XSWX",
    "CNY": "XSHG",
    "DKK": "XCSE",
    "GBX": "XLON",
    "HKD": "XHKG",
    "IDR": "XIDX",
    "INR": "XBOM",
    "JPY": "XTKS",
    "KRW": "XKRX",
    "MXN": "XMEX",
    "NOK": "XOSL",
    "NZD": "XNZE",
    "SEK": "XSTO",
    "SGD": "XSES",
    "TWD": "XTAI",
    "ZAC": "XJSE",
}
_CURRENCIES = {calendar: currency for currency, calendars in _QUOTED_IN.items() for calendar in calendars.split()}
_BY_PREFIX = dict.fromkeys(("", "NASDAQ", "NYSE", "AMEX", "NYSEARCA", "OTC"), "") | {
    "CRYPTO": "-USD",
    "LON": ".L",
    "LSE": ".L",
    "TSX": ".TO",
    "XETR": ".DE",
}
# Stooq, Reuters and Bloomberg mark a listing in the United States with these suffixes.
_US_SUFFIX = re.compile(r"\.(?:US|O|OQ|N)$| U[SNW](?: EQUITY)?$")
_LEGAL_FORM = re.compile(
    r"(?:[,\s]+(?:& co|(?:company )?\(the\)|inc|incorporated|corp|corporation|co|ltd|limited|plc|ag|se|sa|n\.?v)\.?)+$",
    re.I,
)
# A class of shares, a unit, a warrant or a preferred share in the United States, as in BRK.B.
_US_CLASS = re.compile(r"\.(?:[A-CKU]|UN|W[ST]?|PR\.?[A-Z]?)$")
_COIN = re.compile(r"\w+-(?:USD[TC]?|EUR|GBP|JPY|KRW|CAD|AUD|INR|BTC|ETH)|\w{2,}USD[TC]")
_CURRENCY = "(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CN[YH]|HKD|SGD|SEK|NOK|DKK|PLN|MXN|ZAR|TRY|INR|KRW|BRL|XAU|XAG)"
_PAIR_OR_FUTURE = re.compile(rf"{_CURRENCY}[_.]?{_CURRENCY}|.+=F")
_US_INDEX = r"GSPC|SP|DJ|IXIC|ND[XQ]|RU[TIA]|V[IVX]|NYA|XAX|TNX|TYX|FVX|IRX|OEX|SOX|MID|W5000"
_TICKER = re.compile(r"\^?[A-Z0-9][A-Z0-9.=&_-]{0,23}")


def exchange_of(ticker: str) -> Venue | None:
    """Return the exchange that the symbol implies, or None if it implies none, as with US tickers."""
    if _COIN.fullmatch(ticker):
        return Venue(SEVEN_DAY, "BTC-USD")
    if ticker.endswith("=X"):
        return Venue(FIVE_DAY, None)
    if _PAIR_OR_FUTURE.fullmatch(ticker):
        return Venue(FOREX, None)
    _, dot, suffix = ticker.rpartition(".")
    of_index = next((exchange for exchange in _BY_SUFFIX.values() if exchange.benchmark == ticker), None)
    return of_index or (_BY_SUFFIX.get(suffix) if dot else None)


def currency_of(ticker: str, calendar: str) -> str:
    """Return the currency of the ticker's prices or, if unknown, the calendar's name, which keeps markets apart."""
    if _COIN.fullmatch(ticker) or _PAIR_OR_FUTURE.fullmatch(ticker) or ticker.endswith("=X"):
        quoted = re.search(rf"({_CURRENCY}|BTC|ETH)[TC]?(?:=X)?$", ticker)
        return quoted[1] if quoted else "USD"
    return _CURRENCIES.get(calendar, calendar)


def may_be_american(ticker: str) -> bool:
    """Return whether the ticker could be a US one: it is no number, foreign listing or foreign index."""
    symbol = _US_CLASS.sub("", _US_SUFFIX.sub("", ticker))
    return "." not in symbol and not re.match(rf"\d|(?:SH|SZ|BJ|HK)[_-]?\d{{4}}|A\d{{6}}|\^(?!{_US_INDEX})", symbol)


def ticker_in(text: str) -> str | None:
    """Return the ticker in its standard form, or None if the text is not one. `NASDAQ:ACME` and `acme.us` give ACME."""
    exchange, _, symbol = text.strip().upper().rpartition(":")
    ticker = _US_SUFFIX.sub("", symbol.strip()).removeprefix("$").replace("/", "-") + _BY_PREFIX.get(exchange, ":")
    return ticker if _TICKER.fullmatch(ticker) else None


def same_ticker(one: str, other: str) -> bool:
    """Return whether two spellings name the same ticker, as BRK.B and BRK-B, or BTCUSD and BTC-USD, do."""
    return one == other or len({re.sub(r"[._-]", "", re.sub(r"\.SH$", ".SS", each)) for each in (one, other)}) == 1


def short_name(name: str) -> str:
    """Return a company's name without its legal form, such as "Inc.", which is how the news writes it."""
    return _LEGAL_FORM.sub("", name).removesuffix(".com")

"""Times of day that are not what they seem: a vendor's clock in the wrong zone, and stand-ins for a date."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from memtrader.market.calendar import usual_close, zone_of
from memtrader.market.documents import Entry, Kind
from memtrader.tables.dates import with_zone

FINNHUB_LINK = "finnhub.io/api/news"
FINNHUB = "document(s) are Finnhub's, from publishers whose times it gives by New York's clock, and are read so"
PACIFIC = (
    "document(s) are stamped at midnight in California, as Google News writes a date, and count from the day's end"
)
AT_MIDNIGHT = (
    "document(s) are stamped at exactly midnight. If their real times are unknown, write the date alone, or the agent "
    "reads them before they were published"
)
AT_ONE_TIME = (
    "document(s) share one time of day, which may only stand for a date. If their real times are unknown, write the "
    "date alone, or the agent reads them before they were published"
)
UNCORRECTED = (
    "document(s) may have been fetched from Finnhub by release 0.1, which stored most of its times four or five hours "
    "early. Move the ticker's file of documents away, and fetch them again"
)
# So many days' news at one time of day, making up so much of a file, is no coincidence.
FEWEST_DAYS, LEAST_SHARE = 4, 0.2
MOST_ALIKE = 10
_TRUE_UTC = ("yahoo", "chartmill", "fintel")
_NEW_YORK, _CALIFORNIA = ZoneInfo("America/New_York"), ZoneInfo("America/Los_Angeles")


def from_finnhub(stamp: datetime, publisher: str) -> datetime | None:
    """Finnhub's Unix times are New York's clock counted as if it were UTC. None for the publishers in true UTC."""
    if publisher.casefold().startswith(_TRUE_UTC):
        return None
    later = with_zone(stamp.astimezone(UTC).replace(tzinfo=None), _NEW_YORK)
    return datetime.fromisoformat(later.isoformat())


def may_be_uncorrected(entry: Entry) -> bool:
    """Whether an item of Finnhub's that lacks its link, and so cannot be mended, could look like this."""
    stamp = entry.published
    is_in_utc = isinstance(stamp, datetime) and stamp.utcoffset() == timedelta()
    is_exempt = entry.source.casefold().startswith(_TRUE_UTC)
    return is_in_utc and entry.kind is Kind.NEWS and not entry.corrected and not is_exempt


def from_google(stamp: datetime, calendar: str | None) -> date | None:
    """Google News gives older items only California's date. The result is the exchange's date late on that day."""
    if stamp.astimezone(_CALIFORNIA).time() != time():
        return None
    return day_of(stamp + timedelta(hours=17), calendar, stamp.date())


def day_of(stamp: datetime, calendar: str | None, written: date) -> date:
    """The date as written, or at the exchange if that is later, so that the day cannot end before the stamp."""
    return max(written, stamp.astimezone(zone_of(calendar)).date()) if calendar and stamp.tzinfo else written


def is_after_the_close(stamp: datetime, calendar: str | None) -> bool:
    """Such a stamp is too late for any decision of its day. Under `finllm` its date alone would not be."""
    if not calendar:
        return False
    there = stamp.astimezone(zone_of(calendar)) if stamp.tzinfo else stamp
    return there.date() >= stamp.date() and there.time() > usual_close(calendar)


def is_round(entry: Entry) -> bool:
    """Whether its time could be a stand-in. An import holds these back until it has seen the whole file."""
    return isinstance(at := entry.published, datetime) and (not at.minute % 5 or at.minute == 1) and at.second <= 1


def doubtful_times(entries: Sequence[Entry], total: int) -> Iterator[tuple[Entry, str]]:
    """Those of a file of `total` documents that share their time of day with more than real news would, and why."""
    timed = [(entry, at) for entry in entries if isinstance(at := entry.published, datetime) and not entry.corrected]
    at_midnight = [entry for entry, at in timed if is_midnight(at)]
    if len(at_midnight) > max(1, total / 20):
        yield from ((entry, AT_MIDNIGHT) for entry in at_midnight)
    # Filings and calls keep to a schedule, and news does not.
    news = [(entry, at) for entry, at in timed if entry.kind is Kind.NEWS and not is_midnight(at)]
    shared = _shared((at for _, at in news), total)
    yield from ((entry, AT_ONE_TIME) for entry, at in news if at.time() in shared)


def is_midnight(stamp: datetime) -> bool:
    """As written, or in New York, which is how an American date comes out in UTC."""
    return time() in (stamp.time(), stamp.tzinfo and stamp.astimezone(_NEW_YORK).time())


def _shared(stamps: Iterable[datetime], total: int) -> set[time]:
    by_time: dict[time, Counter[date]] = defaultdict(Counter)
    for stamp in stamps:
        by_time[stamp.time()][stamp.date()] += 1
    many = {at for at, days in by_time.items() if len(days) >= FEWEST_DAYS and days.total() > LEAST_SHARE * total}
    many |= {at for at, days in by_time.items() if days.total() >= max(MOST_ALIKE, total / 2)}
    # Written in UTC, one local time becomes two over a year. The second starts when the first has ended.
    for at in list(many):
        for other in (at.replace(hour=(at.hour + step) % 24) for step in (1, -1)):
            if other in by_time and by_time[other].keys().isdisjoint(by_time[at]):
                many.add(other)
    return many

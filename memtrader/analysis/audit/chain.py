"""Audits the hash chain that links a forward test's decisions."""

from memtrader.analysis.audit.result import Audit
from memtrader.errors import ConfigError
from memtrader.journal.chain import Chain

SHORTEST_HEAD = 16


def check_links(chain: Chain) -> Audit | None:
    """Return a failed audit if the hash chain is broken, or else None."""
    if not chain.broken_at:
        return None
    ticker, day = chain.broken_at
    return Audit(
        passed=False,
        reason=f"The hash chain breaks at the decision for {ticker} on {day}. That decision, the one before it or the "
        "run's trading rules were changed or removed after they were recorded.",
    )


def check_head(chain: Chain, head: str | None) -> Audit | None:
    """Return a failed audit if the chain is unbroken but lacks the hash `head`, or else None."""
    if head is not None and len(head.strip()) < SHORTEST_HEAD:
        raise ConfigError(f"A head needs at least its first {SHORTEST_HEAD} characters.")
    if head is None or chain.broken_at or _place_of(head, chain):
        return None
    return Audit(
        passed=False,
        reason=f"The run's hash chain has no link {head.strip():.64}. These are not the decisions for which that hash "
        "was printed.",
    )


def with_chain(audit: Audit, chain: Chain, head: str | None) -> Audit:
    """Return the audit with what the hash chain proves, and what it cannot prove, added to its lists."""
    if chain.broken_at:
        return audit
    checked, unseen = [], []
    if chain.links:
        checked.append(f"The hash chain of {len(chain.links)} decision(s) made ahead of a bar holds: {chain.head}.")
        unseen.append(
            "When the chained decisions were made, or whether other runs were kept and dropped. Whoever has the run "
            "can write a new chain, so only a head that was published before the open proves anything (--head)."
        )
    if head and (count := _place_of(head, chain)):
        ticker, day = list(chain.links.values())[count - 1]
        checked.append(f"The given head covers the first {count} of them, up to that for {ticker} on {day}.")
    if chain.unchained:
        unseen.append(f"Whether {chain.unchained} decision(s) made ahead of a bar, but in no chain, were changed.")
    summary = {"decisions": len(chain.links), "head": chain.head} if chain.links else None
    return audit.model_copy(
        update={"checked": audit.checked + checked, "cannot_see": audit.cannot_see + unseen, "chain": summary}
    )


def _place_of(head: str, chain: Chain) -> int | None:
    return next((n for n, link in enumerate(chain.links, start=1) if link.startswith(head.strip().lower())), None)

"""Sends requests to servers: several at once, at a bounded rate, and again after a passing fault."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import TypeVar

from memtrader.errors import ModelError
from memtrader.llm.config import LlmConfig
from memtrader.llm.meter import Tokens
from memtrader.retrying import RetryPolicy, TransientError

T = TypeVar("T")
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
LONGEST_RETRY_AFTER = 600.0
log = logging.getLogger(__name__)


class TransientServerError(TransientError, ModelError):
    """A fault that may be gone at the next try."""

    def __init__(self, fault: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message, retry_after)
        self.fault = fault
        """In a few words, which are the same each time that it happens."""


class RequestRefusedError(ModelError):
    """The server will not take this request, and may not take any."""


class AskAgainError(ModelError):
    """A call was answered and must be paid for, but the request still has no reply."""

    def __init__(self, paid: Tokens, after: TransientServerError | None = None) -> None:
        super().__init__("The request must be made again.")
        self.paid = paid
        self.after = after
        """The fault to wait out first."""


def in_background(work: Callable[[], T]) -> Future[T]:
    """Python waits at exit for an executor's threads, so a server that hangs would hold up Ctrl-C. Not for these."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Dispatcher:
    """One serves a whole run, so its limits hold across batches that overlap."""

    def __init__(self, config: LlmConfig) -> None:
        self._config = config
        self._policy = RetryPolicy(config.retries + 1, FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER, jitter=0.25)
        self._changed = threading.Condition()
        self._busy = 0
        self.has_answered = False
        """Until then requests go one at a time, so that a wrong key or address costs one request and not a batch."""
        self._not_before = 0.0
        self._stopped = False

    def run(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Each task makes one request. After a failure no other starts, but those under way finish: they are paid."""
        waiting = list(reversed(tasks))
        errors: list[BaseException] = []

        def work() -> None:
            while task := self._take(waiting, errors):
                try:
                    self._run_with_retries(task, errors)
                except BaseException as error:
                    errors.append(error)
                with self._changed:
                    self._busy -= 1
                    self._changed.notify_all()

        wait([in_background(work) for _ in tasks[: self._config.concurrency]])
        if errors or waiting:
            raise errors[0] if errors else CancelledError()

    def stop(self, patience: float | None = None) -> None:
        """Start nothing more, and wait up to so many seconds for the replies that are on their way."""
        with self._changed:
            if self._stopped:
                return
            self._stopped = True
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: not self._busy, 0.2):
                log.info("Waiting for the replies that are on their way. Press Ctrl-C to give them up.")
                self._changed.wait_for(lambda: not self._busy, patience)

    def _take(self, waiting: list[T], errors: list[BaseException]) -> T | None:
        with self._changed:
            while waiting and not errors and not self._stopped:
                if self._busy < (self._config.concurrency if self.has_answered else 1):
                    self._busy += 1
                    return waiting.pop()
                self._changed.wait()
        return None

    def _run_with_retries(self, task: Callable[[], None], errors: list[BaseException]) -> None:
        self._await_turn(0.0, errors)
        try:
            self._policy.call(task, lambda pause: self._await_turn(pause, errors), self._on_retry)
        except TransientServerError as error:
            if seconds := self._policy.refused_wait(error):
                raise ModelError(f"{error} It asks for a wait of {seconds / 60:.0f} minutes.") from None
            tries = self._policy.tries
            raise ModelError(f"{error} It was tried {'once' if tries == 1 else f'{tries} times'}.") from None
        self.has_answered = True

    def _on_retry(self, error: TransientServerError, _pause: float) -> None:
        log.warning("%s Such a request is tried up to %d more time(s).", error.fault, self._config.retries)
        if error.retry_after:
            with self._changed:  # Retry-After applies to every request to the server, not only to this one.
                self._not_before = max(self._not_before, time.monotonic() + error.retry_after)

    def _await_turn(self, pause: float, errors: list[BaseException]) -> None:
        earliest, rate = time.monotonic() + pause, self._config.requests_per_minute
        with self._changed:
            while not errors and not self._stopped:
                if (left := max(earliest, self._not_before) - time.monotonic()) <= 0:
                    self._not_before = time.monotonic() + (60 / rate if rate else 0)
                    return
                self._changed.wait(left)
        raise CancelledError

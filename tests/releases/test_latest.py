"""What the latest release stored. Its agent is today's, so its runs can also be decided again."""

import pytest

from memtrader import audit_run, open_run, resume_run
from tests.releases import tour, variants
from tests.releases.comparing import differences

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("release", ["0.3"])]


def test_everything_reads_as_it_did_then(released):
    for command in tour.READERS + tour.READERS_OF_0_2 + tour.READERS_OF_0_3:
        if not command.startswith("sweep"):  # The names of its runs hold the path at which they were made.
            found = differences(released[command], tour.printed(command))
            # The ledger has grown since a command printed its count of trials.
            assert [each for each in found if ".trials." not in each] == [], command
    then, now = (each[0]["trials"] for each in (released["trials"], tour.printed("trials")))
    assert then
    assert [trial for trial in then if trial not in now] == []


@pytest.mark.usefixtures("variants")
@pytest.mark.parametrize("name", ["weekly", "stops", "edited-compact"])
def test_a_run_is_extended_and_passes_its_audit(name):
    before = [line["decision"] for line in open_run(name).decisions()]
    settings = {"run.data": "market"}
    run = resume_run(name, end=variants.LATER_END, settings=settings, backend=variants.backend_of(name))
    after = [line["decision"] for line in run.decisions()]
    assert (after[: len(before)], len(after) > len(before)) == (before, True)
    assert audit_run(name, days=2).passed

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.releases.surface import lost

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
    done = subprocess.run(
        [sys.executable, HERE / "tour.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return (folder / "surface.txt").read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("snapshot", sorted(HERE.glob("*-surface.txt")), ids=lambda path: path.stem)
def test_nothing_that_a_release_offered_is_gone(current, snapshot):
    assert lost(snapshot.read_text().splitlines(), current) == []


def test_additions_are_allowed_and_a_loss_or_a_new_requirement_is_not():
    released = ["flag memtrader log --wrong", "needs open_run(path)"]
    assert lost(released, ["flag memtrader log --wrong", "flag memtrader log --new", "needs open_run()"]) == []
    assert lost(released, ["needs open_run(path, mode)"]) == [released[0], "open_run now needs path, mode"]

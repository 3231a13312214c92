import json
import re
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(params=["0.1", "0.2"])
def release(request):
    return request.param


@pytest.fixture
def released(release, tmp_path, _own_cache_and_folder):
    """Unpack the release's tour into the current folder, and return what each command printed then."""
    subprocess.run(["tar", "-xf", Path(__file__).with_name(f"{release}.tar.xz")], check=True)
    # These name a folder by its whole path, so they are mended as a user would mend them after a move.
    for path in (Path("policy", "policy.json"), Path("ablation", "plan.json")):
        path.write_text(re.sub(r'"/[^"]*/stored/', f'"{tmp_path}/', path.read_text()))
    return json.loads(Path("printed.json").read_text())


@pytest.fixture
def variants(release, _own_cache_and_folder):
    """Unpack the release's runs with unusual settings into the current folder."""
    subprocess.run(["tar", "-xf", Path(__file__).with_name(f"{release}-variants.tar.xz")], check=True)

"""Has a release write its own fixtures: python tests/releases/make.py 0.1 60a8591"""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import gettempdir

HERE = Path(__file__).parent


def make(release, commit):
    # Runs record their dataset's whole path, so the folder's name says nothing of whoever makes them.
    work = Path(gettempdir(), f"memtrader-{release}")
    code, stored = work / "code", work / "stored"
    for folder in (code, stored):
        folder.mkdir(parents=True)
    try:
        archive = subprocess.run(["git", "archive", commit], cwd=HERE.parents[1], check=True, capture_output=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
        tour = [sys.executable, HERE.resolve() / "tour.py"]
        subprocess.run(tour, cwd=stored, env=os.environ | {"PYTHONPATH": str(code)}, check=True)
        shutil.move(stored / "surface.txt", HERE / f"{release}-surface.txt")
        with tarfile.open(HERE / f"{release}.tar.xz", "w:xz") as packed:
            packed.add(stored, ".", filter=without_pages)
    finally:
        shutil.rmtree(work)


def without_pages(member):
    """A page is never read again, and holds megabytes of script."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(".html") else member


if __name__ == "__main__":
    make(*sys.argv[1:])

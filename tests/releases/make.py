"""Has a release write its own fixtures: python tests/releases/make.py 0.1 60a8591"""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import gettempdir

HERE = Path(__file__).parent.resolve()


def make(release, commit):
    # Runs record their dataset's whole path, so the folder's name says nothing of whoever makes them.
    work = Path(gettempdir(), f"memtrader-{release}")
    code, stored, variants = work / "code", work / "stored", work / "variants"
    for folder in (code, stored, variants):
        folder.mkdir(parents=True)
    try:
        archive = subprocess.run(["git", "archive", commit], cwd=HERE.parents[1], check=True, capture_output=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
        environment = os.environ | {"PYTHONPATH": str(code)}
        for script, folder in (("tour.py", stored), ("surface.py", stored), ("variants.py", variants)):
            subprocess.run([sys.executable, HERE / script], cwd=folder, env=environment, check=True)
        shutil.move(stored / "surface.txt", HERE / f"{release}-surface.txt")
        pack(stored, release, ".html")  # A page is never read again, and holds megabytes of script.
        pack(variants, f"{release}-variants", ".html", "/memory")
    finally:
        shutil.rmtree(work)


def pack(folder, name, *left_out):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if member.name.endswith(left_out) else member

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as packed:
        packed.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    make(*sys.argv[1:])

"""Runs a sweep on a Dask cluster. No disk is shared, so each task's inputs and finished run travel as zip archives."""

import io
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from memtrader.analysis.sweep.process import Processes
from memtrader.config import Config
from memtrader.errors import ConfigError, MemtraderError
from memtrader.journal.folder import RunFolder
from memtrader.llm.extras import require
from memtrader.market.layout import DatasetLayout
from memtrader.strategy.loading import class_name, file_of

CONNECT_SECONDS = 20


def run_on_cluster(address: str, configs: Mapping[Path, Config]) -> Iterator[tuple[Path, str | None]]:
    """Run each config on the cluster. As each run ends, yield its folder and its error message, if it has one."""
    require("cluster", what="A cluster")
    if any(config.run.memory_from for config in configs.values()):
        raise ConfigError("run.memory_from cannot be used on a cluster. Run this grid on one machine.")
    import distributed

    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MemtraderError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        waiting, running = list(configs.items()), dask.as_completed(loop=client.loop)
        folders: dict[str, Path] = {}

        def submit() -> None:
            """Keep only slightly more tasks submitted than the workers can take, since each task holds its dataset."""
            room = 2 * sum(client.nthreads().values()) + 2
            while waiting and len(folders) < room:
                folder, config = waiting.pop(0)
                archive = _packed(_files(config, folder))
                future = client.submit(work, version("memtrader"), config.model_dump_json(), archive, pure=False)
                folders[future.key] = folder
                running.add(future)

        submit()
        for future in running:
            folder = folders.pop(future.key)
            try:
                problem, archive = future.result()
                if archive:
                    _put_in_place(archive, folder, configs[folder])
            except (Exception, CancelledError) as error:
                # A worker's exception is re-raised here, so it can be of any type.
                problem = f"The cluster could not run it ({type(error).__name__}: {str(error)[:300]})."
            future.release()
            yield folder, problem
            submit()


def work(wanted_version: str, config_json: str, archive: bytes) -> tuple[str | None, bytes | None]:
    """Carry out one run on a Dask worker, with that worker's API keys. Return any error and the zipped run folder."""
    if (own := version("memtrader")) != wanted_version:
        return f"The worker has memtrader {own}, and not {wanted_version}.", None
    with TemporaryDirectory() as scratch:
        here = Path(scratch)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(here)
        config = Config.model_validate_json(config_json)
        moved: dict[str, object] = {
            "run.data": here / "data",
            "prompts.folder": config.prompts.folder and here / "prompts",
        }
        if file := file_of(strategy := config.run.strategy):
            moved["run.strategy"] = f"{here / 'strategy' / file.name}:{class_name(strategy)}"
        problem = Processes().run(config.with_settings(moved), here / "run")
        return problem, _packed(_all_in(here / "run", "")) if (here / "run").exists() else None


def _files(config: Config, folder: Path) -> dict[str, Path]:
    data = config.run.data or Path()
    files = {
        f"data/{path.relative_to(data).as_posix()}": path for path in DatasetLayout(data).files_of(config.run.tickers)
    }
    if file := file_of(config.run.strategy):
        files[f"strategy/{file.name}"] = file
    prompts = config.prompts.folder.glob("*.j2") if config.prompts.folder else ()
    return files | {f"prompts/{path.name}": path for path in prompts} | _all_in(folder, "run/")


def _all_in(folder: Path, prefix: str) -> dict[str, Path]:
    return {prefix + path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def _packed(files: Mapping[str, Path]) -> bytes:
    with zipfile.ZipFile(
        archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as zipped:
        for name, path in files.items():
            zipped.write(path, name)
    return archive.getvalue()


def _put_in_place(archive: bytes, folder: Path, config: Config) -> None:
    """Unpack a worker's run into `folder`, and point it at the local dataset so that it can be audited and resumed."""
    from memtrader.analysis.reporting import write_report

    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".arriving-", dir=folder.parent) as scratch:
        arrived = RunFolder(Path(scratch, "run"))
        zipfile.ZipFile(io.BytesIO(archive)).extractall(arrived.path)
        with arrived.writing() as journal, journal.transaction():
            manifest = journal.manifest()
            stored = manifest.config.with_settings({"run.data": config.run.data, "run.strategy": config.run.strategy})
            journal.set_manifest(manifest.model_copy(update={"config": stored}))
        arrived.save_config(stored)
        if folder.exists():
            shutil.move(folder, Path(scratch, "before"))
        arrived.path.rename(folder)
    write_report(folder)

"""Format 4 hands a run over to today's agent. It changes only the manifest and the checkpoint."""

import hashlib
import json
import sqlite3
from typing import Any

from memtrader.config import AGENT, MEMORY, flatten, nested
from memtrader.config.upgrades import upgraded
from memtrader.llm.config import UNRECORDED
from memtrader.prompts import Templates

TABLES = ("manifest", "checkpoint")
_RELEASED_TEMPLATES = (
    "0afa93fde0 211f366674 2424094699 3fcf2cbe1d 46d731b18d 4bd8f6e3c7 4c923fce01 5c25108930 67bcd9bd4f 85209adc62 "
    "9315a8d5dc 9e21064c4a d2367845fd de08fb0d03 de7dec59c7 e24b8233ee f016089092 "
)


def was_built_in(template: str) -> bool:
    """Tell whether a template's text is that of a built-in one of release 0.1 or 0.2, and so not the user's own."""
    return hashlib.sha256(template.encode()).hexdigest()[:10] in _RELEASED_TEMPLATES.split()


def migrate(db: sqlite3.Connection, release: str) -> None:
    """Rewrite the manifest and the checkpoint. `release` is the one that last wrote the journal."""
    manifest, checkpoint = (json.loads(db.execute(f"SELECT json FROM {table}").fetchone()[0]) for table in TABLES)
    config = manifest["config"] = nested(upgraded(dict(flatten(manifest["config"]))))
    for job, identity in manifest["models"].items():
        if identity.get("provider") == "transformers" and identity.get("dtype") == "auto":
            identity["dtype"] = UNRECORDED
        if "options" in identity:
            options = config["intake"].get("options") if job == "intake" else None
            own = options or (identity["options"] != "{}" and config["llm"].get("options"))
            identity["options"] = json.dumps(own or {}, sort_keys=True)
    if config["run"].get("strategy", AGENT) in (AGENT, MEMORY):
        own = {name: text for name, text in manifest["templates"].items() if not was_built_in(text)}
        manifest["templates"] = Templates().files() | own
        states = json.loads(checkpoint.get("state", "{}"))
        checkpoint["state"] = json.dumps({ticker: _state(old, "decision.j2" in own) for ticker, old in states.items()})
    if last_day := checkpoint.get("reached") or db.execute("SELECT max(date) FROM days").fetchone()[0]:
        manifest["earlier_release"] = {"name": release, "last_day": last_day, "checkpoint": checkpoint}
    for table, value in zip(TABLES, (manifest, checkpoint), strict=True):
        db.execute(f"UPDATE {table} SET json = ?", (json.dumps(value),))


def _state(old: dict[str, Any], keeps_its_prompt: bool) -> dict[str, Any]:
    """Convert the agent's state for one ticker. Its prior is dropped with the prompt that it was measured on."""
    positions = {holding["day"]: holding["after"] for holding in old.get("holdings", ())}
    if placebo := old.get("placebo"):
        moves = placebo.get("held") or [[change, None] for change in placebo["settled"]]
        placebo = {"earlier": [[move, move[0] - (move[1] or 0)] for move in moves], "told": placebo["told"]}
    return {
        "holdings": old.get("holdings", []),
        "pending": [{"position": positions.get(each["day"], 0)} | each for each in old.get("pending", ())],
        "unreviewed": [
            {"decision": each["decision"], "move": each.get("held") or [each["change"], None], "gap": each["gap"]}
            | {"days": each.get("days", 1), "fill": "open" if each["at_open"] else "close", "excess": 0}
            for each in old.get("unreviewed", ())
        ],
        "prior": old.get("prior") if keeps_its_prompt else None,
        "placebo": placebo,
    }

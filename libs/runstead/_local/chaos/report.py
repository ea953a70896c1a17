"""Runs a trial and tells its result."""

import json
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from runstead._local.chaos.checker import check
from runstead._local.chaos.evidence import Evidence
from runstead._local.chaos.scenario import draw
from runstead._local.chaos.trial import play
from runstead._local.devstack import StackError
from runstead._local.devstack.foreground import interruptible, say

_VIOLATIONS_SHOWN = 5


def run_and_report(runs: int, faults: int, seed: int | None, keep: Path | None, *, as_json: bool) -> bool:
    """Whether every rule held. If not, the stack's data and logs are left for a post-mortem."""
    seed = random.randrange(10**6) if seed is None else seed
    home = _new_folder(keep)
    say(f"Seed {seed}. Starting two of each service and three NATS servers in {home}")
    try:
        with interruptible():
            evidence = play(draw(seed, runs, faults), home, say)
    except KeyboardInterrupt:
        if not keep:
            shutil.rmtree(home)
        raise
    violations = check(evidence)
    passed = not any(violations.values())
    figures = {"seed": seed, **_figures(evidence)}
    if as_json:
        print(json.dumps({**figures, "violations": violations, "passed": passed}, indent=2))
    else:
        _print(figures, violations)
    if passed and not keep:
        shutil.rmtree(home)
    else:
        say(f"The data and logs are in {home}")
    return passed


def _new_folder(wanted: Path | None) -> Path:
    if wanted is None:
        return Path(tempfile.mkdtemp(prefix="runstead-chaos-"))
    try:
        wanted.mkdir(parents=True)
    except OSError as error:
        raise StackError(f"--keep: cannot make {wanted}: {error.strerror}") from None
    return wanted


def _figures(evidence: Evidence) -> dict[str, Any]:
    """Among them, how often the faults met work in progress: a trial in which none did shows nothing."""
    ledgers = evidence.ledgers.values()
    graphs = [seen.graph for seen in evidence.testimonies if seen.graph]
    return {
        "seconds": round(evidence.seconds),
        "runs": dict(Counter(ledger.status for ledger in ledgers)),
        "faults": dict(Counter(fault.action for fault in evidence.faults)),
        "victims": dict(Counter(fault.kind for fault in evidence.faults).most_common()),
        "takeovers": sum(ledger.attempts.count("crashed") for ledger in ledgers),
        "effects_tried_again": sum(effect.tries > 1 for ledger in ledgers for effect in ledger.effects),
        "decisions": dict(Counter(word for ledger in ledgers for word in ledger.decisions.values() if word)),
        "generated_graphs": len(graphs),
        "payments": sum(map(len, evidence.books.values())) + sum(len(graph.account.books) for graph in graphs),
        "events": sum(len(ledger.events) for ledger in ledgers),
        "audit_entries": sum(ledger.audited.total() for ledger in ledgers),
    }


def _print(figures: dict[str, Any], violations: dict[str, list[str]]) -> None:
    print()
    for name, figure in figures.items():
        text = ", ".join(f"{count} {what}" for what, count in figure.items()) if isinstance(figure, dict) else figure
        print(f"{name.replace('_', ' '):<21}{text}")
    print()
    for rule, found in violations.items():
        print(f"FAILED  {rule}: {len(found)} violations" if found else f"ok      {rule}")
        for violation in found[:_VIOLATIONS_SHOWN]:
            print(f"          {violation}")

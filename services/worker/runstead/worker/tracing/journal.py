"""The journal already hears of every step and call, so it is the one source of a worker's spans."""

from opentelemetry.trace import Tracer

from runstead.internal.v1.commit_pb2 import Ending, Fact
from runstead.internal.v1.effect_pb2 import Claim, Verdict, VerdictKind
from runstead.internal.v1.lease_pb2 import Lease
from runstead.worker.runtime.commits import Commits
from runstead.worker.runtime.journal import Journal
from runstead.worker.runtime.outcomes import StopSignal
from runstead.worker.tracing.spans import AttemptSpans


class TracedJournal(Journal):
    def __init__(self, tracer: Tracer, commits: Commits, lease: Lease, stop: StopSignal) -> None:
        super().__init__(lease.fence, commits, stop)
        self._spans = AttemptSpans(tracer, lease)
        self._is_ending = False

    def add(self, *facts: Fact) -> None:
        for fact in facts:
            self._spans.note(fact)
        super().add(*facts)

    async def claim(self, claim: Claim) -> Verdict:
        """No fact says that an effect has started or that it waits: run-api records both from the claim."""
        self._spans.start_effect(claim.call)
        verdict = await super().claim(claim)
        if verdict.kind == VerdictKind.VERDICT_KIND_PAUSE:
            self._spans.pause_effect(claim.call)
        return verdict

    async def end(self, ending: Ending) -> None:
        self._is_ending = True  # the journal closes itself before the call returns
        try:
            await super().end(ending)
        finally:
            self._is_ending = False
        self._spans.end(ending)

    def close(self) -> None:
        super().close()
        if not self._is_ending:
            self._spans.end(None)

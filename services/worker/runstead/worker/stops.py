"""The ways in which an attempt ends early. Raising one anywhere inside the graph ends the attempt that way."""


class Stop(BaseException):
    """Not an `Exception`, so that it passes users' handlers, retry policies and LangChain's middleware."""


class Fail(Stop):
    """The run fails. Its creator reads `message`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


class Release(Stop):
    """The run goes back to the queue, and no crash is counted."""

    def __init__(self, reason: str, delay_seconds: float = 0) -> None:
        super().__init__(reason, delay_seconds)
        self.reason = reason
        self.delay_seconds = delay_seconds


class Pause(Stop):
    """The run waits for what its effects have asked of a person."""


class Cancel(Stop):
    """Somebody asked for the run to be cancelled."""


class LeaseLost(Stop):
    """The run is no longer this worker's, and nothing more can be written."""

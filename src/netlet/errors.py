"""The errors that netlet raises on purpose."""

from netlet.terms import option


class NetletError(ValueError):
    """A mistake that the user can mend. The command line prints the message and exits with status 2."""


class NotCompilable(NetletError):
    """The engine cannot compile this job. The message gives the reason and, where it is known, the user's `line`.

    `once` says that the reason may be gone after one step in PyTorch, as with state that is set at the first batch.
    """

    def __init__(self, reason: str, *, once: bool = False) -> None:
        super().__init__(reason)
        self.once = once
        self.line: str | None = None

    def __str__(self) -> str:
        return super().__str__() + (f" ({self.line})" if self.line else "")


class EngineBug(NotCompilable):
    """The engine has failed through a fault of its own. PyTorch can still do the job."""

    @classmethod
    def of(cls, doing: str, error: BaseException) -> "EngineBug":
        return cls(f"netlet met a bug of its own while {doing} ({type(error).__name__}: {error}); please report it")


class Unprofitable(NotCompilable):
    """PyTorch would finish as soon, so `engine="auto"` leaves the job to it, quietly."""


class Diverged(NetletError):
    def __str__(self) -> str:  # worded where it is shown, since it is raised on other threads and machines
        return f"Training diverged: the loss grew without bound. Try a smaller learning rate ({option('lr')})."

"""The errors that netlet raises on purpose."""

from netlet.terms import option


class NetletError(ValueError):
    """A mistake that the user can mend. The command line prints the message and exits with status 2."""


class NotCompilable(NetletError):
    """The engine cannot compile this job. The message gives the reason."""


class Diverged(NetletError):
    def __str__(self) -> str:  # worded where it is shown, since it is raised on other threads and machines
        return f"Training diverged: the loss grew without bound. Try a smaller learning rate ({option('lr')})."

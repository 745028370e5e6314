"""The errors that netlet raises on purpose."""


class NetletError(ValueError):
    """A mistake that the user can mend. The command line prints the message and exits with status 2."""


class NotCompilable(NetletError):
    """The engine cannot compile this job. The message gives the reason."""


class Diverged(NetletError):
    """A network's loss grew without bound."""

"""Errors, named for their remedy. Adapters translate their library's errors into these, with no secret."""


class BridgeError(Exception):
    """A failure whose text is fit for a user."""


class RetryError(BridgeError):
    """A service is down or busy. Try again later; nobody needs to act on the bridge."""


class ResubscribeError(RetryError):
    """TMQ has dropped this consumer. Make a new one."""


class UnreachableError(RetryError):
    """TDengine's client cannot reach a node: that is down, or the consumer group has its old address."""


class ReacquireError(BridgeError):
    """The transaction failed, was fenced or has an unknown outcome. Acquiring again settles which."""


class FencedError(ReacquireError):
    """A command or a new owner has taken the vgroup, which is no fault."""


class TimedOutError(ReacquireError):
    """The transaction did not end in time."""


class StopError(BridgeError):
    """Going on would break the promise or cannot work. The text names the cause and what a person can do."""


class RefusedError(StopError):
    """TDengine denies the user a right, or has as many topics as it allows."""


class NoOwnTopicsError(StopError):
    """The bridge can neither create nor read the TMQ topics through which it reads a database."""

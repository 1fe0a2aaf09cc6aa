"""How a check or a theorem says that it has nothing to judge."""


class NotApplicable(Exception):
    """A premise of the check does not hold. The message says which."""

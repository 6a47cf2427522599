"""The failures a user can act on."""


class VstoryError(Exception):
    """Its message is one line that names the cause and, where there is one, the fix."""


class ManyErrors(VstoryError):
    """Every fault found in one pass, so that the user can mend them all at once."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(lines)
        self.lines = lines

    def __str__(self) -> str:
        return "\n".join(self.lines)


def first_line(error: BaseException) -> str:
    """A library's reason for failing, short enough to quote."""
    reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return reason.splitlines()[0]

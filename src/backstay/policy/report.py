"""The errors and warnings of one load, so that a person can fix them all in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from backstay.documents import Node
from backstay.errors import BadInput

_MOST_ERRORS = 50


class Report:
    def __init__(self) -> None:
        self._errors: list[str] = []
        self.warnings: list[str] = []

    def warn(self, node: Node, message: str) -> None:
        self.warnings.append(node.locate(message))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note an error in the block, and carry on after it."""
        try:
            yield
        except BadInput as error:
            if len(self._errors) < _MOST_ERRORS:
                self._errors.append(str(error))
            if len(self._errors) == _MOST_ERRORS:
                self.raise_errors()

    def raise_errors(self) -> None:
        if self._errors:
            raise BadInput("\n".join(dict.fromkeys(self._errors)))

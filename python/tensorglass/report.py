"""What a command gives back."""

import html
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray


class Report(Mapping[str, Any]):
    """A mapping with the fields of the command's `--json`, which prints as the command does.

    Attributes:
        text: What the command prints.
        result: What the command has found, as a class of `tensorglass.results` or a list of them.
        passed: False if `qualify`, a scenario or a board's log shows a failure.
        html: The page with charts, if there is one. A notebook shows it.
        outputs: The arrays of `run`, by name.
    """

    def __init__(
        self,
        text: str,
        fields: dict[str, Any],
        result: Any,
        passed: bool,
        outputs: dict[str, NDArray[Any]],
        page: str,
    ) -> None:
        self.text = text
        self.result = result
        self.passed = passed
        self.html = page or None
        self.outputs = outputs
        self._fields = fields

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        if self.html is None:
            return f"<pre>{html.escape(self.text)}</pre>"
        # The frame keeps the page's scripts and styles apart from the notebook's.
        return (
            '<iframe title="Tensorglass report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 820px; border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )

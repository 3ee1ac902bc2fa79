"""Headers, as they are given to oncehook and as it gives them back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

Text: TypeAlias = str | bytes
Pairs: TypeAlias = Iterable[Sequence[Text | None]]


class HasItems(Protocol):
    def items(self) -> Pairs: ...


AnyHeaders: TypeAlias = HasItems | Pairs
Body: TypeAlias = bytes | bytearray | memoryview


class Headers(dict[str, str]):
    """A `dict` whose names are in lower case, and are found in any case."""

    def __init__(self, headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()) -> None:
        super().__init__((name.lower(), value) for name, value in dict(headers).items())

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __setitem__(self, name: str, value: str) -> None:
        super().__setitem__(name.lower(), value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name.lower())

    def get(self, name: str, default: Any = None, /) -> Any:
        return super().get(name.lower(), default)

    def pop(self, name: str, /, *default: Any) -> Any:
        return super().pop(name.lower(), *default)


def pairs_of(headers: Any) -> list[object]:
    """What should be pairs of a name and a value. The native module judges them."""
    pairs = headers.items() if hasattr(headers, "items") else headers
    try:
        each = iter(pairs)
    except TypeError:
        return [pairs]
    return list(each)

"""The part of Universal Binary JSON that XGBoost writes.

General decoders trust a container's count, and so a few damaged bytes can ask for gigabytes. Here every item takes at
least a byte of the file, and an array of numbers is a view of it.
"""

from typing import Any

import numpy as np

from treejit.export.checks import require

NUMBERS = {
    marker.encode(): np.dtype(dtype)
    for marker, dtype in zip("iUIlLdD", ("i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True)
}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(data: bytes) -> Any:
    return Decoder(data).value()


class Decoder:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def value(self) -> Any:
        marker = self.take(1)
        if marker == b"{":
            return self.object()
        if marker == b"[":
            return self.array()
        if marker == b"S":
            return self.text()
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        return self.numbers(marker, 1).item()

    def object(self) -> dict[str, Any]:
        items = {}
        while not self.skip(b"}"):
            key = self.text()
            items[key] = self.value()
        return items

    def array(self) -> Any:
        if self.skip(b"$"):
            marker = self.take(1)
            require(self.skip(b"#"), "arrays")
            return self.numbers(marker, self.length())
        if self.skip(b"#"):
            return [self.value() for _ in range(self.length())]
        items = []
        while not self.skip(b"]"):
            items.append(self.value())
        return items

    def text(self) -> str:
        return self.take(self.length()).decode()

    def length(self) -> int:
        length = int.from_bytes(self.take(NUMBERS[self.take(1)].itemsize), "big")
        if length > len(self.data) - self.position:
            raise EOFError("it is cut short")
        return length

    def numbers(self, marker: bytes, count: int) -> np.ndarray:
        numbers = np.frombuffer(self.data, NUMBERS[marker], count, self.position)
        self.position += numbers.nbytes
        return numbers

    def take(self, n_bytes: int) -> bytes:
        start = self.position
        self.position += n_bytes
        if self.position > len(self.data):
            raise EOFError("it is cut short")
        return self.data[start : self.position]

    def skip(self, marker: bytes) -> bool:
        """Step over the marker, if it comes next."""
        is_next = self.data.startswith(marker, self.position)
        self.position += is_next
        return is_next

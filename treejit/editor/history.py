"""The versions that a tree has been through, for undo and redo."""

from dataclasses import dataclass
from typing import Any

from treejit.editor.steps import Step
from treejit.tree.segments import Address


@dataclass(frozen=True)
class Version:
    model: Any
    steps: tuple[Step, ...]  # From the model that the editor was given.
    scores: dict[str, float]
    edited: Address = ()  # The node that was selected when this version was made.
    unpruned: "Version | None" = None  # If the slider made this version, the one whose pruning path it is on.


class History:
    def __init__(self, first: Version) -> None:
        self._versions = [first]
        self._place = 0

    @property
    def current(self) -> Version:
        return self._versions[self._place]

    @property
    def previous(self) -> Version | None:
        return self._versions[self._place - 1] if self._place else None

    @property
    def following(self) -> Version | None:
        return self._versions[self._place + 1] if self._place + 1 < len(self._versions) else None

    def add(self, version: Version) -> None:
        """Forgets what could be redone. A run of the slider's moves is one edit, or none if it ends where it began."""
        is_slide = version.unpruned is not None or version is self.current.unpruned
        if is_slide and self.current.unpruned is not None:
            self._place -= 1
        del self._versions[self._place + 1 :]
        if version is not self.current:
            self._versions.append(version)
            self._place += 1

    def go_to(self, version: Version) -> None:
        self._place = next(place for place, own in enumerate(self._versions) if own is version)

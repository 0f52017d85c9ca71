"""Classes that have vanished from their sources, and the classes that now hold their images."""

from collections import Counter, defaultdict
from collections.abc import Collection, Set
from typing import NamedTuple

from sqlalchemy import select

from cosegd.engine.membership import Catalogue
from cosegd.store import corrections, schema
from cosegd.store.runs import Run
from cosegd.store.schema import classes, shown
from cosegd.text import counted

_PROBES = 32  # hashes of each vanished class that are kept in memory


class Vanished(NamedTuple):
    id: int
    label: str
    for_certain: bool  # its sources are in reach, and no longer have it


class Renames:
    def __init__(self, run: Run) -> None:
        self._run, self._writer = run, run.writer
        self.vanished: dict[int, Vanished] = {}
        self._probes: dict[str, list[int]] = defaultdict(list)

    def look(self, catalogue: Catalogue, others: Collection[tuple[int, str]]) -> None:
        """`others` are the ids and labels of the store's classes that the run does not do."""
        for class_id, label in others:
            if (there := catalogue.still_has(label, class_id)) is not True:
                self.vanished[class_id] = Vanished(class_id, label, there is False)
                for key in sorted(self._hashes(class_id))[:_PROBES]:
                    self._probes[key].append(class_id)

    def _hashes(self, class_id: int) -> set[str]:
        files = schema.files
        return set(self._writer.values(select(files.c.hash).filter_by(class_id=class_id)))

    def former_classes(self, hashes: Set[str]) -> list[Vanished]:
        """The vanished ones most of whose images are among these."""
        found = []
        for class_id, _ in Counter(
            c for key in hashes for c in self._probes.get(key, ())
        ).most_common():
            if old := self.vanished.get(class_id):
                own = self._hashes(class_id)
                # One that may only be out of reach must be most of the new class too.
                size = len(own) if old.for_certain else max(len(own), len(hashes))
                if 2 * len(own & hashes) > size:
                    found.append(old)
        return found

    def retire(self, old: Vanished, label: str, class_id: int) -> str:
        """Queries see the new class in its place. Returns what to tell the user."""
        writer = self._writer
        held = corrections.hand_over(writer, old.id, class_id)
        writer.execute(shown.delete().filter_by(kind=self._run.kind, class_id=old.id))
        words = select(classes.c.words).filter_by(id=old.id).scalar_subquery()
        writer.execute(classes.update().filter_by(id=class_id, words=None).values(words=words))
        self.vanished.pop(old.id, None)
        followed = f", with its {counted(held, 'correction')}" if held else ""
        return f"{old.label} is gone and {label} holds its images, so it takes its place{followed}"

"""Images with no class: describe each once, and give it to every class whose model finds it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from cosegd.engine import tasks
from cosegd.engine.describing import Describer, Owned, even_parts
from cosegd.engine.dispatch import Plan
from cosegd.engine.membership import Catalogue, File, Membership
from cosegd.engine.pipeline import hash_class
from cosegd.sources.listing import Listing, Source
from cosegd.store import descriptions, files, models, schema
from cosegd.store.keys import digest
from cosegd.store.models import Portable

LABEL = "(unlabelled)"  # the class that owns their hashes and descriptions, and has no results
_MATCH_BATCH = 256


class AsOneClass:
    """A flat source, under the name that all unlabelled sources share."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __getattr__(self, name: str) -> object:
        return getattr(self._source, name)

    def labels(self) -> list[str]:
        return [LABEL] if self._source.labels() else []

    def listing(self, label: str) -> Listing:
        (own,) = self._source.labels()
        return self._source.listing(own)


def models_key(given: Mapping[str, Portable]) -> str:
    return digest([given[label].inputs for label in sorted(given)])


class Matches:
    """Lists the classes as a catalogue does, once `plan` has run."""

    def __init__(
        self, describer: Describer, catalogue: Catalogue, given: Mapping[str, Portable]
    ) -> None:
        self._describer, self._catalogue, self._writer = describer, catalogue, describer.run.writer
        self._labels, self._key = sorted(given), models_key(given)
        self._models = [given[label].data for label in self._labels]
        self.class_id = self._writer.id_of(schema.classes, label=LABEL)
        self.members = catalogue.list(LABEL, self.class_id)
        self.scores: dict[str, dict[str, float]] = defaultdict(dict)
        self._files: dict[str, list[File]] = defaultdict(list)

    def list(self, label: str, class_id: int | None) -> Membership:
        members = self.members
        # A class needs only to know whether a limit left any out.
        found = replace(members, files=self._files[label], beyond_limit=members.beyond_limit[:1])
        return replace(found, unreadable={}, other_files=0)

    def plan(self, retry_refused: bool) -> Plan:
        statistics = self._describer.statistics
        statistics.enrol(self.class_id, self.members.images)
        yield from self._describer.retrying(partial(self._attempt, retry_refused), [self.class_id])
        statistics.leave(self.class_id)
        self._writer.execute(schema.run_classes.delete().filter_by(class_id=self.class_id))
        self._describer.drop_leftovers(self.class_id)

    def _attempt(self, retry_refused: bool) -> Plan:
        describer, writer, class_id = self._describer, self._writer, self.class_id
        statistics, scope = describer.statistics, [describer.run.describe_key]
        members = self.members = self._catalogue.list(LABEL, class_id)
        chosen, unread = yield from hash_class(describer, LABEL, class_id, members)
        locators = {key: file.locator for file, key in chosen.values()}
        if retry_refused:
            descriptions.pardon(writer, scope, locators)
        while True:
            refused = descriptions.refused_among(writer, scope, locators)
            found = models.matches_among(writer, self._key, locators)
            batch_of = describer.located(left := locators.keys() - refused.keys() - found.keys())
            missing = left - batch_of.keys()
            statistics.expect(class_id, {s.name: len(missing) for s in describer.schedule.images})
            if missing:
                statistics.enter(class_id, describer.schedule.images[-1].name)
                yield from describer.describe({k: Owned(class_id, locators[k]) for k in missing})
            elif left:
                record = partial(models.add_matches, writer, self._key)
                described = sorted(batch_of.items(), key=lambda item: item[::-1])
                yield (
                    describer.task(
                        "match", partial(tasks.match, self._models, dict(part)), len(part), record
                    )
                    for part in even_parts(described, _MATCH_BATCH)
                )
            else:
                break
        causes = members.unreadable | unread
        for path, (file, key) in chosen.items():
            if key in refused:
                causes[path] = refused[key]
                continue
            statistics.totals["unmatched"] += not found[key]
            for number, score in found[key]:
                self._files[self._labels[number]].append(file)
                self.scores[self._labels[number]][key] = score
        statistics.refuse(LABEL, causes)
        known = files.known_files(writer, class_id)
        listed = {(file.source_id, file.path) for file in members.files + members.beyond_limit}
        had = {(source, path) for source in members.reached for path in known[source]}
        files.drop(writer, class_id, had - listed)

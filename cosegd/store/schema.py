"""The index's tables. Any change here raises FORMAT_VERSION and needs a step in migrations.py."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"cosg")


class Name(TypeDecorator[str]):
    """Any Python string. SQLite's TEXT cannot hold a file name whose bytes are not UTF-8."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode("utf-8", "surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode("utf-8", "surrogatepass")


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _owner(name: str, table: str, *, key: bool = False, index: bool = False) -> Column[int]:
    """A row goes when the row that it belongs to goes."""
    owner = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, Integer, owner, nullable=False, primary_key=key, index=index)


def _counts(*names: str) -> list[Column[int]]:
    return [Column(name, Integer, nullable=False, default=0) for name in names]


metadata = MetaData()

meta = Table(
    "meta",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

# What the sources held when they were last read.

sources = Table(
    "sources",
    metadata,
    _id(),
    Column("location", Name, nullable=False),
    Column("flat", Boolean, nullable=False),  # read as one class, as `cosegd segment` does
    Column("options", JSON),  # how it was last read: the fields of SourceOptions
    UniqueConstraint("location", "flat"),
)

classes = Table(
    "classes",
    metadata,
    _id(),
    Column("label", Name, nullable=False, unique=True),
    Column("words", Name),  # a synset's words
    Column("history_pruned", Boolean),  # masks that it once had are gone
    sqlite_autoincrement=True,
)

files = Table(
    "files",
    metadata,
    _owner("class_id", "classes", key=True),
    _owner("source_id", "sources", key=True),
    Column("path", Name, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Column("size", Integer),  # in bytes; unknown until a file of format 1 is listed again
    sqlite_with_rowid=False,
)

# What has been computed, keyed by content and settings.

settings = Table(
    "settings",
    metadata,
    _id(),
    Column("key", Text, nullable=False, unique=True),
    Column("describe_key", Text, nullable=False),
    Column("kind", Text, nullable=False),  # "masks" or "regions"
    Column("recipe", Text, nullable=False),
    Column("parameters", JSON, nullable=False),  # each stage's settings, by its name
    Column("options", JSON),  # what the user chose, where that is not the default
)

batches = Table(
    "batches",
    metadata,
    _id(),
    Column("name", Text, nullable=False, unique=True),  # holds the file's checksum
    Column("describe_key", Text, nullable=False),
    _owner("class_id", "classes", index=True),
    Column("size", Integer, nullable=False),
    Column("damaged", Boolean, nullable=False, default=False),  # until a run describes it again
)

descriptions = Table(
    "descriptions",
    metadata,
    Column("describe_key", Text, primary_key=True),
    Column("hash", Text, primary_key=True),
    _owner("batch_id", "batches", index=True),
    sqlite_with_rowid=False,
)

refusals = Table(
    "refusals",
    metadata,
    Column("scope", Text, primary_key=True),  # a describe key, or a settings key if solving failed
    Column("hash", Text, primary_key=True),
    Column("cause", Name, nullable=False),
)

draws = Table(
    "draws",
    metadata,
    _id(),
    Column("key", Text, nullable=False, unique=True),
    Column("hashes", JSON, nullable=False),  # the images that references are taken from, in order
)

reference_images = Table(
    "reference_images",
    metadata,
    Column("fit_key", Text, primary_key=True),
    Column("hash", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # see cosegd.store.blobs
)

models = Table(
    "models",
    metadata,
    _id(),
    Column("key", Text, nullable=False, unique=True),  # of the next four columns
    Column("fit_key", Text, nullable=False),  # of the settings, up to the fit's
    Column("images", Text, nullable=False, index=True),  # digests, of the class's hashes,
    Column("corrections", Text, nullable=False),  # of its corrected masks,
    Column("reference", Text, nullable=False),  # and of its reference's hashes
    Column("reference_images", Integer, nullable=False),
    Column("reference_wanted", Integer, nullable=False),
    Column("other_images", Integer, nullable=False),  # in the other classes, when it was fitted
    Column("used", Integer, nullable=False),  # the last run that chose it
    Column("data", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

# Which of some models find their class in an unlabelled image.
matches = Table(
    "matches",
    metadata,
    Column("models_key", Text, primary_key=True),
    Column("hash", Text, primary_key=True),
    Column("found", JSON, nullable=False),  # pairs of a model's place among them, and its score
    sqlite_with_rowid=False,
)

outcomes = Table(
    "outcomes",
    metadata,
    _id(),
    Column("solution", Text, nullable=False),  # of the settings, the model and the hashes grouped
    Column("hash", Text, nullable=False),
    Column("group_number", Integer, nullable=False),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("orientation", Integer, nullable=False),
    Column("confidence", Float),
    Column("present", Boolean, nullable=False),
    # Of the map "mask", present or not. The box is NULL where that is empty.
    Column("area", Integer),
    *(Column(side, Integer) for side in ("x0", "y0", "x1", "y1")),
    Column("instances", Integer),  # how many the mask has; unknown in format 1
    Column("scores", JSON(none_as_null=True)),  # of those in the map "instances", if there is one
    UniqueConstraint("solution", "hash"),
    sqlite_autoincrement=True,
)

maps = Table(
    "maps",
    metadata,
    _owner("outcome_id", "outcomes", key=True),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # see cosegd.store.maps
)

# What readers see. A snapshot is one class's whole result: written at once, and never changed.

runs = Table(
    "runs",
    metadata,
    _id(),
    _owner("settings_id", "settings"),
    Column("started", Float, nullable=False),  # Unix time
    Column("updated", Float, nullable=False),
    # "running", "finished", "interrupted" or "failed". A killed driver leaves "running".
    Column("state", Text, nullable=False),
    Column("message", Name),
    Column("call", JSON, nullable=False),  # {"sources": [...], "limit": ...}
    Column("environment", JSON, nullable=False),  # the processor and the libraries' versions
    *_counts("described", "solved"),  # images that this run computed
    Column("draw_id", Integer),  # set before its first fit
    Column("device", Text),
)

snapshots = Table(
    "snapshots",
    metadata,
    _id(),
    _owner("class_id", "classes", index=True),
    _owner("settings_id", "settings"),
    _owner("run_id", "runs"),
    Column("listing", Text),  # a digest of paths and stamps: a rerun skips the class if it holds
    Column("limited", Boolean, nullable=False),  # --limit left images out
    *_counts("images", "refused"),  # its rows in `members`, and in `refused`
    Column("absent", Integer),
    Column("model_id", Integer),
    Column("corrections", Text),  # a digest of those that the fit took in
    Column("kept", Boolean),  # the model was kept, and not fitted to these images
    sqlite_autoincrement=True,
)

members = Table(
    "members",
    metadata,
    _owner("snapshot_id", "snapshots", key=True),
    Column("path", Name, primary_key=True),
    Column("locator", Name, nullable=False),
    Column("outcome_id", Integer, ForeignKey("outcomes.id"), nullable=False, index=True),
    Column("group_number", Integer, nullable=False),  # from 0 in each snapshot
    sqlite_with_rowid=False,
)

refused = Table(
    "refused",
    metadata,
    _owner("snapshot_id", "snapshots", key=True),
    Column("path", Name, primary_key=True),
    Column("cause", Name, nullable=False),
)

# What queries see: each class's newest snapshot of each kind.
shown = Table(
    "shown",
    metadata,
    Column("kind", Text, primary_key=True),
    _owner("class_id", "classes", key=True),
    _owner("snapshot_id", "snapshots"),
)

# The same for each set of settings.
latest = Table(
    "latest",
    metadata,
    _owner("settings_id", "settings", key=True),
    _owner("class_id", "classes", key=True),
    _owner("snapshot_id", "snapshots"),
)

run_classes = Table(
    "run_classes",
    metadata,
    _owner("run_id", "runs", key=True),
    _owner("class_id", "classes", key=True, index=True),
    Column("stage", Text, nullable=False),  # "waiting", "hash", a stage's name, or "done"
    *_counts("images", "described", "solved"),  # listed, and through each stage so far
    # Set once the class is done. It is an earlier run's where nothing had changed.
    Column("snapshot_id", Integer, ForeignKey("snapshots.id", ondelete="CASCADE"), index=True),
)

# What people decided. Nothing else in a store cannot be computed again, so a row is never changed
# or deleted while its class exists: a revision only ends it.

revisions = Table(
    "revisions",
    metadata,
    _id(),
    Column("made", Float, nullable=False),  # Unix time
    sqlite_autoincrement=True,
)

corrections = Table(
    "corrections",
    metadata,
    _id(),
    _owner("class_id", "classes"),
    Column("hash", Text, nullable=False),
    Column("since", Integer, nullable=False),  # the revision that made it,
    Column("until", Integer),  # and the one that ended it
    Column("verdict", Text, nullable=False),  # "mask", "reject" or "accept"
    Column("path", Name, nullable=False),  # the image's, at the time
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    *(Column(name, Integer) for name in ("area", "x0", "y0", "x1", "y1", "instances")),
    Column("digest", Text),  # of the mask
    Column("mask", LargeBinary),  # the person's, or ours as it was accepted
    Column("instance_map", LargeBinary),  # where the person drew the objects apart
    Index("ix_corrections_image", "class_id", "hash"),
    sqlite_autoincrement=True,
)

# The outcomes that an acceptance holds for: the one that was seen, and later ones that match it.
accepted = Table(
    "accepted",
    metadata,
    _owner("correction_id", "corrections", key=True),
    Column("outcome_id", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

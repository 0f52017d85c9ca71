"""From each released format to the next.

A step is frozen SQL, since the live schema moves on. A writer runs the steps in one transaction, so
a kill leaves the old store or the new. A reader writes nothing: it sees an older store through
temporary views, which are made from the same steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from cosegd.store.schema import FORMAT_VERSION


class NewColumn(NamedTuple):
    table: str
    name: str
    type: str
    value: str | None = None  # for the rows that exist


class NewTable(NamedTuple):
    name: str
    definition: str
    rows: str | None = None  # a query


class Step(NamedTuple):
    columns: tuple[NewColumn, ...]
    tables: tuple[NewTable, ...]
    indexes: tuple[str, ...]


def _owner(column: str, table: str) -> str:
    return f"{column} INTEGER NOT NULL REFERENCES {table} (id) ON DELETE CASCADE"


_ID = "id INTEGER NOT NULL PRIMARY KEY"

# Format 1 kept no options, but its parameters show them. Patching drops the nulls.
_OPTIONS = """json_patch('{}', json_object(
    'preset', CASE WHEN json_extract(parameters, '$.solve.closer_patches') > 0 THEN 'best'
                   WHEN json_extract(parameters, '$.describe.patches') = 340 THEN 'fast' END,
    'group_size', nullif(json_extract(parameters, '$.solve.group_size'), 15),
    'parts', json_extract(parameters, '$.solve.parts'),
    'literal', json(CASE WHEN json_extract(parameters, '$.solve.literal') THEN 'true' END)))"""
_ABSENT = """(SELECT count(*) FROM main.members m JOIN main.outcomes o ON o.id = m.outcome_id
    WHERE m.snapshot_id = snapshots.id AND NOT o.present)"""
# Of each class's results, those of the last run, but a full one before any that had --limit.
_NEWEST = """SELECT kind, class_id, snapshot_id FROM (
    SELECT e.kind, c.class_id, c.snapshot_id, row_number() OVER (
        PARTITION BY e.kind, c.class_id ORDER BY s.limited, c.run_id DESC) AS place
    FROM main.run_classes c JOIN main.snapshots s ON s.id = c.snapshot_id
    JOIN main.settings e ON e.id = s.settings_id) WHERE place = 1"""

_TO_2 = Step(
    columns=(
        NewColumn("sources", "options", "JSON"),
        NewColumn("classes", "history_pruned", "BOOLEAN"),
        NewColumn("files", "size", "INTEGER"),
        NewColumn("settings", "options", "JSON", _OPTIONS),
        NewColumn("outcomes", "instances", "INTEGER"),
        NewColumn("outcomes", "scores", "JSON"),
        NewColumn("runs", "draw_id", "INTEGER"),
        NewColumn("runs", "device", "TEXT", "'cpu'"),
        NewColumn("snapshots", "absent", "INTEGER", _ABSENT),
        NewColumn("snapshots", "model_id", "INTEGER"),
        NewColumn("snapshots", "corrections", "TEXT"),
        NewColumn("snapshots", "kept", "BOOLEAN"),
    ),
    tables=(
        NewTable("draws", f'({_ID}, "key" TEXT NOT NULL UNIQUE, hashes JSON NOT NULL)'),
        NewTable(
            "reference_images",
            """(fit_key TEXT NOT NULL, hash TEXT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (fit_key, hash))""",
        ),
        NewTable(
            "models",
            f"""({_ID} AUTOINCREMENT, "key" TEXT NOT NULL UNIQUE, fit_key TEXT NOT NULL,
            images TEXT NOT NULL, corrections TEXT NOT NULL, reference TEXT NOT NULL,
            reference_images INTEGER NOT NULL, reference_wanted INTEGER NOT NULL,
            other_images INTEGER NOT NULL, used INTEGER NOT NULL, data BLOB NOT NULL)""",
        ),
        NewTable(
            "matches",
            """(models_key TEXT NOT NULL, hash TEXT NOT NULL, found JSON NOT NULL,
            PRIMARY KEY (models_key, hash)) WITHOUT ROWID""",
        ),
        NewTable(
            "shown",
            f"""(kind TEXT NOT NULL, {_owner("class_id", "classes")},
            {_owner("snapshot_id", "snapshots")}, PRIMARY KEY (kind, class_id))""",
            _NEWEST,
        ),
        NewTable("revisions", f"({_ID} AUTOINCREMENT, made FLOAT NOT NULL)"),
        NewTable(
            "corrections",
            f"""({_ID} AUTOINCREMENT, {_owner("class_id", "classes")}, hash TEXT NOT NULL,
            since INTEGER NOT NULL, until INTEGER, verdict TEXT NOT NULL, path BLOB NOT NULL,
            width INTEGER NOT NULL, height INTEGER NOT NULL, area INTEGER,
            x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER, instances INTEGER,
            digest TEXT, mask BLOB, instance_map BLOB)""",
        ),
        NewTable(
            "accepted",
            f"""({_owner("correction_id", "corrections")}, outcome_id INTEGER NOT NULL,
            PRIMARY KEY (correction_id, outcome_id)) WITHOUT ROWID""",
        ),
    ),
    indexes=(
        "ix_models_images ON models (images)",
        "ix_corrections_image ON corrections (class_id, hash)",
    ),
)

_STEPS = (_TO_2,)  # the first starts from format 1


def _steps_left(connection: Connection) -> tuple[Step, ...]:
    return _STEPS[connection.exec_driver_sql("PRAGMA user_version").scalar_one() - 1 :]


def _statements(step: Step) -> Iterator[str]:
    for table, name, type, value in step.columns:
        yield f"ALTER TABLE {table} ADD COLUMN {name} {type}"
        if value:
            yield f"UPDATE {table} SET {name} = {value}"
    for name, definition, rows in step.tables:
        yield f"CREATE TABLE {name} {definition}"
        if rows:
            yield f"INSERT INTO {name} {rows}"
    yield from (f"CREATE INDEX {index}" for index in step.indexes)


def migrate(connection: Connection) -> None:
    """The caller holds the writer's lock."""
    if steps := _steps_left(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        for step in steps:
            for statement in _statements(step):
                connection.exec_driver_sql(statement)
        connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")
        connection.commit()


def present_as_current(connection: Connection) -> None:
    """For this connection alone. SQLite looks among temporary names before a file's own."""
    steps = _steps_left(connection)
    added: dict[str, list[str]] = {}
    for step in steps:
        for table, name, _, value in step.columns:
            added.setdefault(table, []).append(f"{value or 'NULL'} AS {name}")
        for name, definition, rows in step.tables:
            made = f"VIEW {name} AS {rows}" if rows else f"TABLE {name} {definition}"
            connection.exec_driver_sql(f"CREATE TEMP {made}")
    for table, columns in added.items():
        connection.exec_driver_sql(
            f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(columns)} FROM main.{table}"
        )

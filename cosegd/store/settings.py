"""One set of settings, as the index keeps it and as people read it."""

import shlex
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import select

from cosegd.store import schema
from cosegd.text import printable


@dataclass(frozen=True)
class Settings:
    key: str
    describe_key: str
    kind: str  # "masks" or "regions"
    recipe: str
    parameters: dict[str, Any]  # each stage's settings, by its name
    options: dict[str, Any]  # what the user chose, where that is not the default

    def __str__(self) -> str:
        """'recipe semantic, preset best, refine sam'."""
        preset = {"preset": "default"} if self.recipe == "semantic" else {}
        chosen = {"recipe": self.recipe, **preset, **self.options}.items()
        words = (name if value is True else f"{name} {value}" for name, value in chosen)
        return printable(", ".join(words).replace("group_size", "group size"))

    @property
    def arguments(self) -> str:
        """The options of `cosegd run` that give these settings."""
        recipe = {} if self.recipe == "semantic" else {"recipe": self.recipe}
        words = []
        for name, value in (recipe | self.options).items():
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return printable(shlex.join(words))


COLUMNS = schema.settings.c[*(field.name for field in fields(Settings))]
BY_ID = select(schema.settings.c.id, *COLUMNS)

"""Which classes a job is to do."""

from collections.abc import Sequence

from cosegd.errors import UsageError


def select_classes(
    wanted: Sequence[str] | None,
    labels: Sequence[str],
    *,
    locations: Sequence[str],
    words_file: str | None,
) -> dict[str, str | None]:
    for name in wanted or ():
        if name not in labels:
            raise UsageError(f"no class is named {name}")
    return dict.fromkeys(sorted(labels if wanted is None else wanted))

"""Users' names, made safe to show."""

from collections.abc import Collection


def printable(text: object) -> str:
    """Spell out control characters and undecodable bytes, so that a name stays one inert line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def counted(count: int, noun: str) -> str:
    """'1 image', '1,200 images', '2 classes'."""
    plural = noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Collection[str], most: int = 5) -> str:
    """'ant, bee and 3 more'."""
    first = ", ".join(map(printable, sorted(names)[:most]))
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first

"""The classes of PASCAL VOC and MSRC, whose labels hold several classes in one file."""

import re
from collections.abc import Sequence

Colour = tuple[int, int, int]

VOID = 255  # VOC's index for outlines and unclear pixels, which are not scored

# What label files call the values that are no class.
BACKGROUND = {"background", "bg", "unlabeled", "unlabelled", "none"}
UNSCORED = {
    "void",
    "ignore",
    "ignored",
    "border",
    "boundary",
    "outline",
    "unknown",
    "notclassified",
}
FOREGROUND = {"foreground", "fg", "object"}


def colour_of(index: int) -> Colour:
    """Both data sets deal an index's bits out to red, green and blue, from the top bit down."""
    red, green, blue = (
        sum((index >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
        for channel in range(3)
    )
    return red, green, blue


INDEX_OF = {colour_of(index): index for index in range(256)}

_VOC = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
    person pottedplant sheep sofa train tvmonitor"""
_MSRC = """building grass tree cow horse sheep sky mountain aeroplane water face car bicycle flower
    sign bird book chair"""
VOC = {name: index for index, name in enumerate(_VOC.split(), 1)}
MSRC = {name: index for index, name in enumerate(_MSRC.split(), 1)} | {
    "road": INDEX_OF[128, 64, 128],
    "cat": INDEX_OF[0, 192, 128],
    "dog": INDEX_OF[128, 192, 128],
    "body": INDEX_OF[64, 64, 0],
    "boat": INDEX_OF[192, 64, 0],
}
_ALSO_CALLED = {
    "aeroplane": ("aero", "airplane", "plane"),
    "bicycle": ("bike",),
    "bus": ("buses",),
    "diningtable": ("table",),
    "motorbike": ("mbike", "motorcycle"),
    "person": ("people",),
    "pottedplant": ("plant",),
    "sofa": ("couch",),
    "tvmonitor": ("tv", "monitor"),
}
_NAMES = {name: name for name in VOC | MSRC} | {
    other: name for name, others in _ALSO_CALLED.items() for other in others
}


def canonical(label: str) -> str:
    """One spelling for 'Dining table', 'table' and 'tables'."""
    plain = re.sub(r"[\W_]", "", label).casefold()
    return _NAMES.get(plain) or _NAMES.get(plain.removesuffix("s"), plain)


def spellings(label: str, words: str | None) -> set[str]:
    """What a truth may call a class: its label, or one of its synset's words."""
    return {
        canonical(name)
        for name in (label, f"{label} {words or ''}", words or "", *(words or "").split(","))
    } - {""}


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more

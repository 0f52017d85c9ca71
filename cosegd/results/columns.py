"""What is served of an image, in SQL: its outcome, unless a person has corrected it."""

from typing import Any

from sqlalchemy import ColumnElement, Select, and_, bindparam, case, exists, or_, select

from cosegd.store.schema import accepted, corrections, members, outcomes

# `selection.pages` binds the class and the revision.
_IMAGES = members.join(outcomes).outerjoin(
    corrections,
    and_(
        corrections.c.class_id == bindparam("class_id"),
        corrections.c.hash == outcomes.c.hash,
        corrections.c.since <= bindparam("revision"),
        or_(corrections.c.until.is_(None), corrections.c.until > bindparam("revision")),
    ),
)

CORRECTED = corrections.c.verdict.is_not_distinct_from("mask")
REJECTED = corrections.c.verdict.is_not_distinct_from("reject")
CHECKED = CORRECTED | exists().where(
    accepted.c.correction_id == corrections.c.id, accepted.c.outcome_id == outcomes.c.id
)
PRESENT = case((CORRECTED, corrections.c.area > 0), else_=outcomes.c.present)
DOUBTFUL = ~outcomes.c.present & ~CORRECTED
CONFIDENCE = case((CORRECTED, 1.0), else_=outcomes.c.confidence)
SIDES = ("x0", "y0", "x1", "y1")


def of_guess(name: str) -> ColumnElement[Any]:
    return case((CORRECTED, corrections.c[name]), else_=outcomes.c[name])


def of_mask(name: str, empty: int | None = None) -> ColumnElement[Any]:
    """An absent image's mask is empty."""
    return case(
        (CORRECTED, corrections.c[name]), (outcomes.c.present, outcomes.c[name]), else_=empty
    )


AREA = of_mask("area", 0)


def of_images(*columns: Any) -> Select[*tuple[Any, ...]]:
    return select(*columns).select_from(_IMAGES)

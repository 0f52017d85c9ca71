"""Whatever a task gives back, the driver hears of it."""

import asyncio
import threading
from dataclasses import dataclass

import pytest
from distributed import Client

from cosegd.engine import dispatch
from cosegd.errors import CosegdError, SourceError
from tests.engine.driving import threaded_client
from tests.scripted import Scripted


class Awkward(Exception):
    """Like aiohttp's errors, it holds what cannot be pickled."""

    def __init__(self, *, status):
        super().__init__(f"status {status}", threading.Lock())


def refuse_to_load():
    raise ValueError("not here")


class Unloadable:
    def __reduce__(self):
        return refuse_to_load, ()


@dataclass(frozen=True)
class Failing(Scripted):
    how: str = ""

    def describe(self, picture):
        if self.how == "context":
            try:
                raise Awkward(status=503)
            except Awkward:
                raise SourceError("the server is busy") from None
        raise {
            "itself": Awkward(status=429),
            "exit": SystemExit(3),
            "cancel": asyncio.CancelledError(),
        }[self.how]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("context", "the server is busy"),
        ("itself", "status 429"),
        ("exit", "SystemExit"),
        ("cancel", "Cancelled"),
    ],
)
def test_an_error_of_any_kind_ends_the_job(run_scripted, photos, store, how, message):
    try:
        faults = run_scripted(photos, store, Failing(how=how))["faults"]
    except CosegdError as error:
        faults = [str(error)]
    assert message in faults[0]


def answer(value, isolated):
    return threading.Lock() if value == "lock" else Unloadable()


@pytest.mark.parametrize(("value", "message"), [("lock", "cannot pickle"), ("", "cannot be read")])
def test_a_value_that_cannot_travel_is_a_fault(
    run_scripted, photos, store, monkeypatch, value, message
):
    monkeypatch.setattr("cosegd.engine.describing.partial", lambda *_: lambda i: answer(value, i))
    assert message in run_scripted(photos, store)["faults"][0]


def test_a_reply_that_never_arrives_stops_the_job(run_scripted, photos, store, monkeypatch):
    async def never(*arguments, **options):
        await asyncio.Event().wait()

    monkeypatch.setattr(dispatch, "_FETCH_SECONDS", 0.05)
    monkeypatch.setattr(Client, "_gather_remote", never)
    with (
        threaded_client() as client,
        pytest.raises(CosegdError, match="cannot be fetched"),
    ):
        run_scripted(photos, store, client=client)

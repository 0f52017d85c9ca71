"""On the driver: a report to the scheduler each second, whose size does not grow with the job."""

import asyncio
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from distributed import Client

from cosegd.engine.dashboard.serving import PAGE, Board
from cosegd.engine.dashboard.thumbnails import Thumbnails
from cosegd.engine.dashboard.timeline import Timeline
from cosegd.engine.request import StrPath
from cosegd.engine.statistics import Statistics
from cosegd.errors import CosegdError
from cosegd.text import printable
from cosegd.version import __version__

_REPORT_SECONDS = 1
_SENDING_SECONDS = 5
_CLASSES_SHOWN = 12


class Reporter:
    def __init__(self, statistics: Statistics, store: StrPath) -> None:
        self._statistics = statistics
        self._store = printable(os.path.basename(os.path.abspath(store)))
        self._key = secrets.token_urlsafe(12)
        self._timeline, self._thumbnails = Timeline(), Thumbnails()
        self._client: Client | None = None
        self._sent = -float("inf")
        self._sending = self._watched = False

    @contextmanager
    def reporting_to(self, client: Client) -> Iterator[None]:
        """Add the page to this cluster's dashboard, and say where it is."""
        try:
            client.register_plugin(Board())
        except ImportError as error:  # it could not read a task either
            raise CosegdError(f"the scheduler needs cosegd {__version__}: {error}") from None
        self._client, state = client, "finished"
        client.sync(self._send, client, self._report("running"))
        if link := client.dashboard_link:
            self._statistics.say(f"Dashboard: {urljoin(link, PAGE)}?key={self._key}")
            self._statistics.say(f"Dask's tasks and workers: {link}")
        try:
            yield
        except BaseException as error:
            state = "failed" if isinstance(error, Exception) else "interrupted"
            raise
        finally:
            if state == "finished" and self._statistics.faults:
                state = "failed"
            if client.status == "running":
                client.sync(self._send, client, self._report(state))

    def tick(self) -> None:
        due = time.monotonic() - self._sent >= _REPORT_SECONDS
        if due and not self._sending and self._client and self._client.loop:
            self._sent, self._sending = time.monotonic(), True
            if self._watched:
                self._thumbnails.draw(list(self._statistics.latest))
            self._client.loop.add_callback(self._send, self._client, self._report("running"))

    async def _send(self, client: Client, report: dict[str, Any]) -> None:
        with suppress(Exception):  # the dispatcher reports a lost scheduler
            sending = client.scheduler.cosegd_report(key=self._key, client=client.id, **report)
            self._watched = await asyncio.wait_for(sending, _SENDING_SECONDS)
        self._sending = False

    def _report(self, state: str) -> dict[str, Any]:
        private = {"store": self._store, **self._classes()}
        if (pictures := self._thumbnails.take()) is not None:
            private["masks"] = pictures
        return {"counts": {"state": state, **self._counts()}, "private": private}

    def _counts(self) -> dict[str, Any]:
        statistics, timeline = self._statistics, self._timeline
        totals, active, stages = statistics.totals, statistics.active.values(), statistics.shown
        timeline.add(statistics.seconds, statistics.through)
        seconds_left, at_least = timeline.seconds_left({s: statistics.left[s] for s in stages})
        images = totals["done"] + totals["refused"] + totals["pending"]
        refused = totals["refused"] + sum(len(each.refused) for each in active)
        # A refused image is through no stage. Those of finished classes leave the total.
        usable = images - totals["refused"]
        return {
            "device": statistics.device,
            "seconds": statistics.seconds,
            "seconds_left": seconds_left,
            "at_least": at_least,
            "images": images,
            "refused": refused,
            "absent": totals["absent"] + sum(len(each.absent) for each in active),
            "stages": [
                {
                    "name": stage,
                    "through": usable - totals["abandoned"] - statistics.left[stage],
                    "of": usable,
                    "rate": timeline.rate(stage),
                }
                for stage in ("hash", *stages)
            ],
            "classes": {
                "finished": totals["classes"],
                "active": len(active),
                "failed": totals["failed"],
                "all": totals["classes"] + len(statistics.waiting),
            },
            "history": {
                "seconds": [round(each.seconds, 1) for each in timeline.samples],
                "stages": {s: [each.computed[s] for each in timeline.samples] for s in stages},
            },
        }

    def _classes(self) -> dict[str, Any]:
        statistics = self._statistics
        active = [
            {
                "label": printable(each.label),
                "stage": each.stage,
                "images": statistics.waiting[class_id],
                "left": statistics.left_of(class_id).get(each.stage),
            }
            for class_id, each in islice(statistics.active.items(), _CLASSES_SHOWN)
        ]
        finished = [
            {"label": printable(label), "images": images, "absent": absent, "refused": refused}
            for label, images, absent, refused in statistics.finished
        ]
        return {"active": active, "finished": finished}

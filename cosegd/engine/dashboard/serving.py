"""On the scheduler: the jobs' latest reports, and the page. It imports nothing that Dask does not.

Anyone who reaches the dashboard sees the counts. Names and pictures are the user's data, so they
need the job's key, which is only in the address that the job prints.
"""

import json
import sys
import time
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from tornado.web import RequestHandler

PAGE = "cosegd"
_FILES = {"": "html", ".css": "css", ".js": "javascript"}
_POLICY = "default-src 'none'; img-src 'self' data:; " + "; ".join(
    f"{kind}-src 'self'" for kind in ("script", "style", "connect")
)
_ENDED_JOBS_KEPT = 10
_WATCHED_SECONDS = 5


@dataclass
class _Job:
    number: int
    client: str
    counts: dict[str, Any] = field(default_factory=dict)
    private: dict[str, Any] = field(default_factory=dict)
    seen: float = -float("inf")  # when someone last asked with its key


class Board(SchedulerPlugin):
    """One for each scheduler, whatever the number of jobs."""

    name = "cosegd-dashboard"
    idempotent = True

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        self._scheduler, self._jobs, self._count = scheduler, dict[str, _Job](), 0
        scheduler.handlers["cosegd_report"] = self._report
        anywhere = f"(?:/.*)?/{PAGE}"  # the dashboard may have a prefix
        routes: list[Any] = [
            (rf"{anywhere}\.json", _Jobs, {"board": self}),
            (rf"{anywhere}(|\.css|\.js)", _File),
        ]
        scheduler.http_application.add_handlers(".*", routes)
        if pages := sys.modules.get("distributed.dashboard.scheduler"):  # unless it is turned off
            pages.template_variables(scheduler)["pages"].insert(0, PAGE)

    def _report(
        self, key: str, client: str, counts: dict[str, Any], private: dict[str, Any]
    ) -> bool:
        """Returns whether anyone is looking at the job's pictures."""
        if key not in self._jobs:
            ended = [key for key, job in self._jobs.items() if job.counts["state"] != "running"]
            for old in ended[:-_ENDED_JOBS_KEPT]:
                del self._jobs[old]
            self._count += 1
            self._jobs[key] = _Job(self._count, client)
        job = self._jobs[key]
        if job.counts.get("state", "running") == "running":  # a late report revives no job
            job.counts = counts
            job.private |= private
        return time.monotonic() - job.seen < _WATCHED_SECONDS

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for job in self._jobs.values():
            if job.client == client and job.counts["state"] == "running":
                job.counts["state"] = "interrupted"

    def view(self, keys: list[str], chosen: str) -> dict[str, Any]:
        """One job in full: that of this number, or of the first key, or else the newest."""
        jobs = list(self._jobs.values())
        own = [self._jobs[key] for key in keys if key in self._jobs]
        running = [job for job in jobs if job.counts["state"] == "running"]
        named = [job for job in jobs if str(job.number) == chosen]
        shown = None
        if job := next(iter(named or own or running[-1:] or jobs[-1:]), None):
            shown = {"number": job.number, **job.counts}
            if job in own:
                shown["private"], job.seen = job.private, time.monotonic()
        tabs = [
            {
                "number": job.number,
                "state": job.counts["state"],
                "store": job.private["store"] if job in own else None,
            }
            for job in jobs
        ]
        return {"jobs": tabs, "job": shown, **self._workers()}

    def _workers(self) -> dict[str, Any]:
        """A GPU's figures come with its worker's heartbeat, from its first task on."""
        workers = self._scheduler.workers.values()
        gpus = [
            {"tasks": len(each.processing), "busy": 0, **each.metrics.get("cosegd", {})}
            for each in workers
            if each.resources.get("GPU")
        ]
        return {"workers": len(workers) - len(gpus), "gpus": gpus}


class _Handler(RequestHandler):
    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("Cache-Control", "no-store")


class _File(_Handler):
    def get(self, suffix: str) -> None:
        self.set_header("Content-Type", f"text/{_FILES[suffix]}; charset=utf-8")
        self.write(files(__package__).joinpath(f"page{suffix or '.html'}").read_bytes())


class _Jobs(_Handler):
    def initialize(self, board: Board) -> None:
        self._board = board

    def get(self) -> None:
        view = self._board.view(self.get_arguments("key"), self.get_argument("job", ""))
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(view))

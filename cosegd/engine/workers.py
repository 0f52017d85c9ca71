"""A job's cluster, which is started or joined only once there is a task for it."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from distributed import Client, performance_report
from threadpoolctl import threadpool_limits

from cosegd.engine import cluster, placement, preflight
from cosegd.engine.dashboard.reporting import Reporter
from cosegd.engine.environment import environment
from cosegd.engine.guarding import Context
from cosegd.engine.placement import Placement
from cosegd.engine.request import Request
from cosegd.engine.schedule import Schedule
from cosegd.methods.devices import has_networks
from cosegd.methods.stages import Stage
from cosegd.store.runs import Run

_MOST_SAMPLED_SOURCES = 16


@dataclass
class Workers:
    request: Request
    run: Run
    context: Context
    stages: Sequence[Stage]
    stack: ExitStack  # ends the cluster
    say: Callable[[str], None]
    reporter: Reporter
    images: int = 0  # that the job may have to do
    samples: dict[int, str] = field(default_factory=dict)  # a locator a source, to check workers by
    placement: Placement = field(default_factory=Placement)

    @property
    def started(self) -> bool:
        return "client" in vars(self)

    def place(self, schedule: Schedule) -> Schedule:
        """Choose the device, before the first task. A job with nothing to do looks for none."""
        wanted = self.request.device
        if not has_networks(schedule.recipe):
            return schedule
        if wanted != "cpu" and self.request.is_local:
            self.placement = placement.on_this_machine(wanted)
        elif wanted != "cpu":
            self.placement = placement.on_cluster(wanted, self._connected)
        schedule = self.placement.of(schedule)
        self.stages = schedule.stages
        self.say(f"Device: {self.placement}")
        self.run.update(device=self.placement.device)
        return schedule

    @cached_property
    def _connected(self) -> Client:
        memory = max(stage.worker_bytes for stage in self.stages)
        gpus = [gpu.visible for gpu in self.placement.gpus]
        client = self.stack.enter_context(cluster.connect(self.request, self.images, memory, gpus))
        self.stack.enter_context(self.reporter.reporting_to(client))
        if not self.request.is_local:
            preflight.wait_for_a_worker(client, self.say)
            preflight.check_versions(client)
        return client

    @cached_property
    def client(self) -> Client:
        request, stack, client = self.request, self.stack, self._connected
        gpus = [gpu.name for gpu in self.placement.gpus]
        facts: dict[str, object] = {"gpus": gpus} if gpus else {}
        if not request.is_local:
            samples = list(self.samples.values())[:_MOST_SAMPLED_SOURCES]
            preflight.prepare_workers(client, self.context, self.stages, samples)
            facts["workers"] = preflight.worker_kinds(client)
            # Workers that are threads of this process pin its BLAS. This undoes that.
            stack.enter_context(threadpool_limits(1))
        if facts:
            self.run.update(environment=environment() | facts)
        if request.performance_report:
            stack.enter_context(client.as_current())
            report = os.fspath(request.performance_report)
            stack.enter_context(performance_report(report, mode="inline"))  # opens offline
        return client

    @cached_property
    def _threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def batch_size(self, *stages: Stage) -> int:
        """A small job gets small batches, so that every worker has a share."""
        share = math.ceil(self.images / (2 * self._threads))
        return max(1, min(share, *(stage.batch_size for stage in stages)))

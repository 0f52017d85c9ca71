"""A job's cluster, which is started or joined only once there is a task for it."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from distributed import Client, performance_report
from threadpoolctl import threadpool_limits

from cosegd.engine import cluster
from cosegd.engine.dashboard.reporting import Reporter
from cosegd.engine.environment import environment
from cosegd.engine.guarding import Context
from cosegd.engine.preflight import prepare_workers, worker_kinds
from cosegd.engine.request import Request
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

    @property
    def started(self) -> bool:
        return "client" in vars(self)

    @cached_property
    def client(self) -> Client:
        request, stack = self.request, self.stack
        memory = max(stage.worker_bytes for stage in self.stages)
        client = stack.enter_context(cluster.connect(request, self.images, memory))
        stack.enter_context(self.reporter.reporting_to(client))
        if request.client is not None or request.scheduler:
            samples = list(self.samples.values())[:_MOST_SAMPLED_SOURCES]
            prepare_workers(client, self.context, self.stages, samples, self.say)
            self.run.update(environment={**environment(), "workers": worker_kinds(client)})
            # Workers that are threads of this process pin its BLAS. This undoes that.
            stack.enter_context(threadpool_limits(1))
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

"""Runs tasks on a Ray cluster. Ray is an optional dependency, imported on connection."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from camtrap import __version__
from camtrap.errors import CamtrapError
from camtrap.workers.executor import Handler, WorkerSetup
from camtrap.workers.supervisor import ThreadSupervisor

_MAX_RETRIES = 10
_MAX_CPUS_PER_GPU = 16
_POLL_INTERVAL_SECONDS = 1

# One task runs while the next is in transit.
_TASKS_PER_WORKER = 2


@contextmanager
def connect_to_ray(address: str) -> Iterator[Any]:
    """Yield the `ray` module, connected to the cluster at `address`."""
    try:
        import ray
    except ImportError:
        raise CamtrapError("--ray needs `pip install 'camtrap[ray]'`") from None
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise CamtrapError(f"no Ray cluster answers at {address}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


class RayExecutor[Task, Result]:
    """Runs one task per GPU, or without GPUs per CPU core. Ray retries a lost worker's task.

    Attributes:
        gpu_count: The cluster's GPUs, or 0 unless `use_gpus`.
        cpu_count: The cluster's CPU cores.
    """

    def __init__(
        self,
        ray: Any,
        setup: WorkerSetup[Task, Result],
        *,
        use_gpus: bool,
        supervisor: ThreadSupervisor,
    ) -> None:
        """Upload `setup` to the cluster, and size the tasks by its resources.

        Args:
            ray: The module, as `connect_to_ray` yields it.
            setup: Must be hashable: each worker caches its handler under it.
            use_gpus: Whether each task reserves a GPU, if the cluster has any.
            supervisor: Its shutdown ends the wait for a result.
        """
        resources = ray.cluster_resources()
        self.gpu_count = int(resources.get("GPU", 0)) if use_gpus else 0
        self.cpu_count = int(resources.get("CPU", 0))
        if not self.cpu_count:
            raise CamtrapError("the Ray cluster has no CPU to work with")
        self.concurrency = _TASKS_PER_WORKER * (self.gpu_count or self.cpu_count)

        requirements = {"num_cpus": 1}
        if self.gpu_count:
            cpus_per_gpu = max(1, min(_MAX_CPUS_PER_GPU, self.cpu_count // self.gpu_count))
            requirements = {"num_gpus": 1, "num_cpus": cpus_per_gpu}
        # By default Ray restarts a GPU worker after each task, which would reload the model.
        make_remote = ray.remote(max_calls=0, max_retries=_MAX_RETRIES, **requirements)
        self._remote_function = make_remote(_run_on_worker)
        self._setup_reference = ray.put(setup)
        self._ray = ray
        self._supervisor = supervisor

    def run_task(self, task: Task) -> Result:
        """Run `task` on the cluster.

        Raises:
            CamtrapError: If the handler raises or the retries run out. Its cause holds the
                worker's traceback.
        """
        reference = self._remote_function.remote(__version__, self._setup_reference, task)
        while True:
            finished, _ = self._ray.wait([reference], timeout=_POLL_INTERVAL_SECONDS)
            if finished:
                break
            self._supervisor.raise_if_stopping()
        try:
            result: Result = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            raise CamtrapError(f"Ray: {cause}".splitlines()[0]) from error
        return result


def _run_on_worker(driver_version: str, setup: WorkerSetup[Any, Any], task: object) -> Any:
    if driver_version != __version__:
        raise CamtrapError(
            f"a worker has another release of camtrap: {__version__}, not {driver_version}"
        )
    return _get_handler(setup)(task)


@cache
def _get_handler(setup: WorkerSetup[Any, Any]) -> Handler[Any, Any]:
    return setup()

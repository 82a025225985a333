"""DBOS: the durable queues that carry tickets to workers. A process can have one engine."""

from collections.abc import Callable, Iterator, Sequence
from threading import Timer

from dbos import DBOS, DBOSClient, EnqueueOptions
from sqlalchemy import Connection

from snugmap.settings import Settings
from snugmap.store.database import one_process_at_a_time
from snugmap.store.jobs import Ticket

MAX_RECOVERIES = 25

_QUEUES = {"proof": "derivations", "model": "model", "gpu": "gpu"}
_APPLICATION, _WORKFLOW = "snugmap", "run_job"
_WORKFLOW_VERSION = "1"  # fixed, so that jobs left by one release are resumed by the next
_BEHIND = 1  # a ticket with no priority comes before any that has one
_POLL_SECONDS = 0.1
_WIND_UP_SECONDS = 0.02  # after its step, a workflow holds its place for about this long


def _name(ticket: Ticket) -> str:
    return f"{ticket.id}.{ticket.turn}"


class Engine:
    def __init__(self, settings: Settings, worker: str, roles: Sequence[str]) -> None:
        self._settings, self._worker, self._roles = settings, worker, roles
        self._running = False

    def start(self, run: Callable[[str, int], None]) -> None:
        url = self._settings.database_url
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": url,
                "sys_db_pool_size": 6,
                "sys_db_idle_transaction_timeout_sec": 15,
                "application_version": _WORKFLOW_VERSION,
                "executor_id": self._worker,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="work")
        def work(job_id: str, turn: int) -> None:
            run(job_id, turn)

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=MAX_RECOVERIES)
        def run_job(job_id: str, turn: int = 0) -> None:
            work(job_id, turn)
            Timer(_WIND_UP_SECONDS, self.wake).start()

        DBOS.listen_queues([_QUEUES[role] for role in self._roles])
        self._client = DBOSClient(system_database_url=url, application_name=_APPLICATION, lazy=True)
        with one_process_at_a_time(self._settings):
            DBOS.launch()
            for queue in _QUEUES.values():
                DBOS.register_queue(queue, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        self._running = True

    def stop(self) -> None:
        self._running = False
        self._client.destroy()
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=3)

    def enqueue(self, connection: Connection, ticket: Ticket) -> None:
        options: EnqueueOptions = {
            "workflow_name": _WORKFLOW,
            "queue_name": _QUEUES[ticket.role],
            "workflow_id": _name(ticket),
            "app_version": _WORKFLOW_VERSION,
        }
        if not ticket.solo:
            options["priority"] = _BEHIND
        self._client.enqueue_in_transaction(connection, options, ticket.id, ticket.turn)

    def withdraw(self, tickets: Sequence[Ticket]) -> None:
        """A void ticket does no harm, but a thousand would hold up a queue for half a minute."""
        DBOS.cancel_workflows(list(map(_name, tickets)))

    def wake(self) -> None:
        """Has this process look at its queues now."""
        for role in self._roles if self._running else ():
            DBOS.wake_queue(_QUEUES[role])

    def busy_workers(self) -> set[str]:
        pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.executor_id for workflow in pending if workflow.executor_id}

    def take_back(self, workers: Sequence[str]) -> None:
        """Their tickets return to the queues."""
        DBOS.recover_workflows(list(workers))
        self.wake()

    def abandoned(self) -> Iterator[tuple[str, int]]:
        """The job and turn of each ticket that the engine has given up, once."""
        ended = ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
        for workflow in DBOS.list_workflows(status=ended, load_input=False, load_output=False):
            job_id, _, turn = workflow.workflow_id.partition(".")
            yield job_id, int(turn or 0)
            DBOS.delete_workflow(workflow.workflow_id)

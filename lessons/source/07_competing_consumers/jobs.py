"""The `jobs` table on which lesson 07's answers are tried."""

import uuid
from concurrent.futures import Future
from typing import Any, NamedTuple

from lab.grading import LIMIT, Trial
from lab.waiting import eventually

# The lesson's own table, with one more way for an insert to fail.
_TABLE = """
CREATE TABLE jobs (
    id uuid PRIMARY KEY DEFAULT uuidv7(),
    body jsonb NOT NULL CHECK (body ? 'order'),
    owner text,
    claimed_at timestamptz,
    progress int NOT NULL DEFAULT 0,
    done boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX one_use_of_a_coupon ON jobs ((body ->> 'coupon'))"""


class Job(NamedTuple):
    id: uuid.UUID
    body: dict[str, Any]
    owner: str | None
    claimed_at: Any
    progress: int
    done: bool


class Jobs:
    """The table, with a connection for the answer (`db`), the check and a rival worker."""

    def __init__(self, trial: Trial) -> None:
        import psycopg

        self.trial, database = trial, trial.postgres()
        self.admin = trial.own(database.connect(autocommit=True))
        self.rival = trial.own(database.connect())
        self.admin.execute(_TABLE)
        kind: Any = psycopg.AsyncConnection if trial.is_async else psycopg.Connection
        elsewhere = "-c TimeZone=UTC-5:17"  # so that the worker's local time is not the database's
        self.db = trial.prepare(
            lambda: kind.connect(database.url, autocommit=True, options=elsewhere)
        )
        trial.defer(self.db.pgconn.finish)

    @staticmethod
    def emptied(trial: Trial) -> "Jobs":
        jobs = trial.shared(Jobs)
        jobs.rival.rollback()
        jobs.admin.execute("DELETE FROM jobs")
        return jobs

    def add(
        self, rank: int, owner: str | None = None, age: float | None = None, done: bool = False
    ) -> Job:
        """A job that was claimed `age` seconds ago. Of its columns, only `id` follows `rank`."""
        pick = self.trial.random.randrange
        (row,) = self.admin.execute(
            "INSERT INTO jobs VALUES (%s, jsonb_build_object('order', %s::int, 'tins', 9), %s, "
            "now() - make_interval(secs => %s), %s, %s) RETURNING *",
            [uuid.UUID(int=rank), pick(1000, 9999), owner, age, pick(1, 9) if age else 0, done],
        )
        return Job(*row)

    def rows(self) -> dict[uuid.UUID, Job]:
        return {row[0]: Job(*row) for row in self.admin.execute("SELECT * FROM jobs")}

    def start(self, *args: object) -> Future[Any]:
        self._before, self._began = self.rows(), self._now()
        return self.trial.start(self.db, *args)

    def finish(self, call: Future[Any], may_raise: Any = ()) -> Any:
        result = self.trial.finish(call, may_raise=may_raise)
        if (state := self.db.info.transaction_status.name) != "IDLE":
            happened = "You closed it." if state == "UNKNOWN" else "It is still in a transaction."
            advice = "`with db.transaction():` commits or rolls back, and leaves `db` open."
            self.trial.wrong("connection spoilt", "`db` is ready for more.", happened, advice)
        return result

    def call(self, *args: object) -> Any:
        return self.finish(self.start(*args))

    def waits(self, call: Future[Any]) -> bool:
        """Let the call run until it ends, or waits for a lock. Return whether it waits."""
        query = "SELECT 1 FROM pg_locks WHERE NOT granted"
        eventually(lambda: call.done() or self.admin.execute(query).fetchone(), LIMIT)
        return bool(self.admin.execute(query).fetchone())

    def race(self, *args: object) -> tuple[Any, uuid.UUID | None]:
        """A rival sweeps just before the answer's first write. Return what each of them got."""
        self.rival.execute("LOCK TABLE jobs IN SHARE MODE")  # others may read, and lock rows
        self.waits(call := self.start(*args))
        row = self.rival.execute(
            "UPDATE jobs SET owner = 'rival', claimed_at = now() WHERE id = (SELECT id FROM jobs "
            "WHERE owner IS NULL OR claimed_at < now() - interval '1 hour' "
            "ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id"
        ).fetchone()
        self.rival.commit()
        return self.finish(call), row[0] if row else None

    def expect_claim(self, job: Job, worker: str) -> None:
        """The latest call gave this job to the worker, and changed nothing else."""
        row = self.rows().get(job.id, job)
        if row.owner != worker:
            self.trial.wrong("owner not set", f"`owner` is {worker!r}.", f"It is {row.owner!r}.")
        if not (row.claimed_at and self._began <= row.claimed_at <= self._now()):
            happened = f"It is {row.claimed_at or 'NULL'}."
            advice = "Sweepers go by `claimed_at` to tell whether a job's owner is alive."
            self.trial.wrong(
                "time not set", "`claimed_at` is the database's `now()`.", happened, advice
            )
        self._before[job.id] = job._replace(owner=worker, claimed_at=row.claimed_at)
        self.expect_no_change()

    def expect_no_change(self) -> None:
        rows = self.rows()
        for job in self._before.values():
            if (row := rows.get(job.id)) != job:
                changed = [n for n in Job._fields if getattr(row, n, None) != getattr(job, n)]
                happened = f"You changed {', '.join(changed)} of" if row else "You deleted"
                self.trial.wrong(
                    "changed too much",
                    "Only `owner` and `claimed_at` change, and only on a job that you win.",
                    f"{happened} order {job.body['order']}.",
                )

    def _now(self) -> Any:
        return self.admin.execute("SELECT now()").fetchall()[0][0]

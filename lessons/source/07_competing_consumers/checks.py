"""Lesson 07: claiming jobs in PostgreSQL."""

import uuid
from typing import Any

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.relay import Command
from lab.waiting import eventually

# The lesson's own table.
_TABLE = """
CREATE TABLE jobs (
    id uuid PRIMARY KEY DEFAULT uuidv7(),
    body jsonb NOT NULL CHECK (body ? 'order'),
    owner text,
    claimed_at timestamptz,
    progress int NOT NULL DEFAULT 0,
    done boolean NOT NULL DEFAULT false
)"""


class _Jobs:
    """A fresh table, with a connection for the answer (`db`), the check and a rival worker."""

    def __init__(self, trial: Trial) -> None:
        import psycopg

        database = trial.postgres()
        self.admin = trial.own(database.connect(autocommit=True))
        self.rival = trial.own(database.connect())
        self.admin.execute(_TABLE)
        kind: Any = psycopg.AsyncConnection if trial.is_async else psycopg.Connection
        self.db = trial.prepare(lambda: kind.connect(database.url, autocommit=True))
        trial.defer(self.db.pgconn.finish)

    def add(self, order: int, owner: str | None = None, age: int = 0, done: bool = False) -> Any:
        return self.value(
            "INSERT INTO jobs (body, owner, claimed_at, progress, done) VALUES "
            "(jsonb_build_object('order', %s::int), %s, now() - make_interval(secs => %s), %s, %s) "
            "RETURNING id",
            *(order, owner, age if owner else None, 2 if owner else 0, done),
        )

    def value(self, query: str, *parameters: Any) -> Any:
        (row,) = self.admin.execute(query, parameters)
        return row[0]

    def is_fresh_claim(self, job: Any, worker: str) -> bool:
        query = "SELECT owner = %s AND claimed_at > now() - interval '50 s' FROM jobs WHERE id = %s"
        return bool(self.value(query, worker, job))


claim = Exercise("claim")


@claim.requirement("claims a job once")
def _(trial: Trial) -> str:
    jobs = _Jobs(trial)
    free, other, worker = jobs.add(1001), jobs.add(1002), "O'Brien"
    trial.given(f"{worker} claims a free job.", "Pass values as parameters, never inside the SQL.")
    if (result := trial.call(jobs.db, str(free), worker)) != {"order": 1001}:
        think = "Return the body itself, not the row that holds it."
        trial.wrong("wrong result", "{'order': 1001}.", f"You returned {brief(result)}.", think)
    if not jobs.is_fresh_claim(free, worker) or jobs.is_fresh_claim(other, worker):
        think = "Set both `owner` and `claimed_at`, on that one row."
        trial.wrong("not recorded", "The table shows the claim.", "It does not.", think)

    jobs.rival.execute("UPDATE jobs SET owner = 'rival' WHERE id = %s", [other])
    trial.given(
        "A rival has claimed the job, and commits just after you start.", "A loser gets no row."
    )
    call = trial.start(jobs.db, str(other), worker)
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    eventually(lambda: call.done() or jobs.value(waiting), LIMIT)
    jobs.rival.commit()
    result = trial.finish(call)
    owner = jobs.value("SELECT owner FROM jobs WHERE id = %s", other)
    if result is not None or owner != "rival":
        happened = f"You returned {brief(result)}, and the owner is {owner!r}."
        think = "It was free when you looked. The `UPDATE` itself must require `owner IS NULL`."
        trial.wrong("claimed twice", "`None`, and the rival keeps it.", happened, think)
    return "You took the free job, and lost a dead heat gracefully."


submit = Exercise("submit")


@submit.requirement("commits, then announces")
def _(trial: Trial) -> str:
    import psycopg

    jobs, relay, pane = _Jobs(trial), trial.relay(), trial.watch("jobs")
    bodies = [{"order": number, "note": "Zoë's"} for number in (1, 2, 3)]

    def look_it_up(command: Command) -> None:
        stored = jobs.value("SELECT count(*) FROM jobs WHERE id::text = %s", command[2].decode())
        if not stored:
            happened = f"You announced {brief(command[2])}, and a worker found no such row."
            think = "Nobody else sees a row until the commit."
            think += "" if len(command[2]) == 36 else " And publish `str(id)`, with nothing else."
            trial.protest("announced too soon", "A job that can be claimed.", happened, think)

    relay.before("PUBLISH", look_it_up)
    client = trial.client(relay)
    trial.given("Three jobs are submitted.", "Wrap a body in `Jsonb`, and publish `str(id)`.")
    trial.call(jobs.db, client, bodies)
    pane.catch_up()
    stored = dict(jobs.admin.execute("SELECT id, body FROM jobs ORDER BY id").fetchall())
    heard = sorted(uuid.UUID(message.data.decode()) for message in pane.messages)
    if list(stored.values()) != bodies or heard != list(stored):
        happened = f"{len(stored)} are stored, and {len(heard)} were announced on `jobs`."
        trial.wrong("not announced", "Each is stored and announced once.", happened, "")

    trial.given("Of two more jobs, the second breaks the table's `CHECK`.")
    trial.call(
        jobs.db, client, [{"order": 4}, {"oops": 5}], may_raise=psycopg.errors.CheckViolation
    )
    pane.catch_up()
    if (count := jobs.value("SELECT count(*) FROM jobs") - 3) or pane.received > 3:
        happened = f"{count} was stored, and {pane.received - 3} announced."
        think = "On an autocommit connection, each statement commits unless you open a transaction."
        trial.wrong("half a batch", "Neither is stored or announced.", happened, think)

    think = "The jobs are stored. A caller that sees an error would submit them again."
    trial.given("The broker is down, and one more job is submitted.", think)
    relay.cut(for_good=True)
    trial.call(jobs.db, client, [{"order": 6}])
    if (count := jobs.value("SELECT count(*) FROM jobs") - 3) != 1:
        trial.wrong("job lost", "It is stored.", f"Stored: {count}.", "Commit before you publish.")
    return "Every id could be claimed, a bad batch left no trace, and a dead broker cost no job."


take_over = Exercise("take_over")


@take_over.requirement("takes the oldest free job")
def _(trial: Trial) -> str:
    jobs = _Jobs(trial)
    wrong_ones = {
        jobs.add(1, "finished", age=900, done=True): ("redid a job", "It is `done` already."),
        jobs.add(2, "busy", age=5): ("stole a job", "Its lease still runs: its owner is at work."),
    }
    locked, waiting, abandoned, new = (
        jobs.add(3),
        jobs.add(4),
        jobs.add(5, "dead", 900),
        jobs.add(6),
    )
    jobs.rival.execute("SELECT FROM jobs WHERE id = %s FOR UPDATE", [locked])
    results = (waiting, {"order": 4}, 0), (abandoned, {"order": 5}, 2), (new, {"order": 6}, 0), None
    for number, expected in enumerate(results, start=1):
        trial.given(
            "`lease` is 60. Order 1 is done, 2 was claimed 5 s ago, a rival has 3 locked, 4 is "
            f"new, 5 was claimed 900 s ago, and 6 is new. This is call {number}.",
            "Do not wait for the rival's row: `FOR UPDATE SKIP LOCKED`.",
        )
        result = trial.call(jobs.db, "me", 60)
        happened = f"You returned {brief(result)}."
        if (tuple(result) if isinstance(result, list | tuple) else result) != expected:
            usual = "wrong job", "Return one row: the oldest job that is new or abandoned."
            taken = (wrong_ones[job] for job in wrong_ones if str(job) in str(result))
            mistake, think = next(taken, usual)
            trial.wrong(mistake, f"{expected}.", happened, think)
        if expected and not jobs.is_fresh_claim(expected[0], "me"):
            think = "Set `owner` and `claimed_at`, or the next sweeper takes it from you at once."
            trial.wrong(
                "lease not renewed", "A new lease.", "The row still looks abandoned.", think
            )
    return "You resumed the abandoned job, took the unannounced one, and left the rest alone."

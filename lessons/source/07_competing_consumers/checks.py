"""Lesson 07: claiming jobs in PostgreSQL."""

import json
import time
import uuid
from concurrent.futures import Future
from typing import Any

import redis

from lab.grading import Exercise, Trial, brief
from lab.instruments.recorder import Recorder

from .jobs import Job, Jobs

claim = Exercise("claim")


@claim.requirement("returns the body of a free job")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    trial.given("The only job has no owner.")
    job = jobs.add(1)
    if (result := jobs.call(str(job.id), "ana")) != job.body:
        in_a_row = isinstance(result, list | tuple) and job.body in result
        advice = "Return the body itself, not the row that holds it." if in_a_row else ""
        trial.wrong("wrong result", f"{job.body}.", f"You returned {brief(result)}.", advice)


@claim.requirement("records the claim, on that job alone")
def _(trial: Trial) -> None:
    import psycopg

    jobs = Jobs.emptied(trial)
    free = [jobs.add(1), jobs.add(2), jobs.add(3, age=900), jobs.add(4)]
    for job, worker in (free[1], "bo"), (free[3], "O'Brien"), (free[2], "bo"):
        trial.given(
            f"Several jobs are free, and {worker} claims order {job.body['order']}.",
            raises={psycopg.errors.SyntaxError: "Pass values as parameters, never inside the SQL."},
        )
        if (result := jobs.call(str(job.id), worker)) != job.body:
            trial.wrong("wrong job", f"{job.body}.", f"You returned {brief(result)}.")
        jobs.expect_claim(job, worker)


@claim.requirement("leaves a job that has an owner")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    jobs.add(1)
    for rank, owner, age in (2, "ana", 1), (3, "ana", 90_000), (4, "bo", 1), (5, "ana", None):
        trial.given(
            f"bo claims a job whose `owner` is already {owner!r}.",
            raises={TypeError: "`fetchone()` gives `None` when there is no row."},
        )
        if (result := jobs.call(str(jobs.add(rank, owner, age).id), "bo")) is not None:
            trial.wrong("owned job not refused", "`None`.", f"You returned {brief(result)}.")
        jobs.expect_no_change()


@claim.requirement("has one winner in a race")
def _(trial: Trial) -> str:
    def expect_winner(job: Job, result: object, rival_won: bool) -> None:
        expected = (None, "rival") if rival_won else (job.body, "bo")
        if (result, owner := jobs.rows()[job.id].owner) != expected:
            trial.wrong(
                "claimed twice",
                f"You return {expected[0]}, and the owner is {expected[1]!r}.",
                f"You returned {brief(result)}, and the owner is {owner!r}.",
                "It was free when you looked. Let the `UPDATE` itself decide who has won.",
            )

    jobs = Jobs.emptied(trial)
    job = jobs.add(1)
    trial.given("A rival has claimed the job, and commits just after you start.")
    jobs.rival.execute("UPDATE jobs SET owner = 'rival', claimed_at = now()")
    jobs.waits(call := jobs.start(str(job.id), "bo"))
    jobs.rival.commit()
    expect_winner(job, jobs.finish(call), rival_won=True)

    job = jobs.add(2)
    trial.given("A rival claims the job just before you write, unless you have it locked.")
    result, taken = jobs.race(str(job.id), "bo")
    expect_winner(job, result, rival_won=bool(taken))

    job = jobs.add(3)
    trial.given("A rival has begun to claim the job, and rolls back just after you start.")
    jobs.rival.execute("UPDATE jobs SET owner = 'rival' WHERE id = %s", [job.id])
    waited = jobs.waits(call := jobs.start(str(job.id), "bo"))
    jobs.rival.rollback()
    if (result := jobs.finish(call)) != job.body:
        advice = "" if waited else "A lock is not an owner. Wait to see how the rival ends."
        trial.wrong("no winner", f"{job.body}.", f"You returned {brief(result)}.", advice)
    return "You took the free jobs, left the owned ones, and lost a dead heat gracefully."


submit = Exercise("submit")


def _bodies(trial: Trial, count: int) -> list[dict[str, Any]]:
    rest = {"note": "Zoë's", "gift": None, "tip": 0}
    return [{"order": trial.random.randrange(9999), **rest} for _ in range(count)]


def _expect_stored(jobs: Jobs, bodies: list[dict[str, Any]]) -> None:
    stored = [job.body for job in jobs.rows().values()]
    if len(stored) != len(bodies) or any(stored.count(b) != bodies.count(b) for b in bodies):
        expected = f"One job for each of {brief(bodies)}."
        jobs.trial.wrong("not stored", expected, f"The table holds {brief(stored)}.")


def _announced(pane: Recorder) -> list[str]:
    """The payloads so far, with any spelling of an id made the usual one."""

    def spell(payload: bytes) -> str:
        try:
            return str(uuid.UUID(payload.decode()))
        except ValueError:
            return repr(payload)

    pane.catch_up()
    return sorted(spell(message.data) for message in pane.messages)


def _fail_an_insert(jobs: Jobs, place: int, count: int = 3) -> tuple[Future[Any], int]:
    """Return the ended call, and how many jobs others could see while that insert ran."""
    bodies, used = _bodies(jobs.trial, count), {"order": 1, "coupon": "TEA10"}
    bodies[place] |= used
    jobs.trial.given(f"Insert {place + 1} of {count} fails: a rival has just used its coupon.")
    jobs.rival.execute("INSERT INTO jobs (body) VALUES (%s)", [json.dumps(used)])
    jobs.waits(call := jobs.start(jobs.trial.client(), bodies))
    visible = len(jobs.rows())
    jobs.rival.commit()
    jobs.finish(call, may_raise=Exception)
    jobs.admin.execute("DELETE FROM jobs WHERE body = %s", [json.dumps(used)])
    return call, visible


@submit.requirement("stores a job for each body")
def _(trial: Trial) -> None:
    import psycopg

    advice: dict[Any, str] = {
        psycopg.errors.SyntaxError: "Pass values as parameters, never inside the SQL.",
        redis.DataError: "redis-py sends only text, bytes and numbers: publish `str(id)`.",
    }
    for bodies in _bodies(trial, 3), _bodies(trial, 1) * 2, _bodies(trial, 1), []:
        jobs = Jobs.emptied(trial)
        trial.given(f"`bodies` is {bodies}.", raises=advice)
        jobs.call(trial.client(), [dict(body) for body in bodies])
        _expect_stored(jobs, bodies)


@submit.requirement("publishes each id on `jobs`")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    jobs.add(2**127)  # as if another checkout had added one just after the answer's
    for count in 3, 0, 12:
        pane, older = trial.watch("jobs"), jobs.rows()
        trial.given(
            f"{count} jobs are submitted. The table has {len(older)} more, of which another "
            "checkout's has the latest id."
        )
        jobs.call(trial.client(), _bodies(trial, count))
        ids = sorted(map(str, jobs.rows().keys() - older.keys()))
        if (heard := _announced(pane)) != ids:
            expected = f"The new ids, one to a message: {brief(ids)}."
            advice = (
                "If you call `publish`, did it raise into your `except`? redis-py refuses a `UUID` "
                "with `DataError`, which is a `RedisError`: publish `str(id)`."
            )
            happened = f"`jobs` carried {brief(heard)}."
            trial.wrong("not announced", expected, happened, "" if heard else advice)


@submit.requirement("commits before it publishes")
def _(trial: Trial) -> None:
    jobs, relay, pane = Jobs.emptied(trial), trial.relay(), trial.watch("jobs")

    def look_them_up(_: object) -> None:
        for unseen in set(_announced(pane)) - set(map(str, jobs.rows())):
            happened = f"You announced {unseen}, and a worker found no such row."
            advice = "Nobody else sees a row until the commit."
            trial.protest("announced too soon", "A job that can be claimed.", happened, advice)

    relay.after(None, look_them_up)
    trial.given("A worker looks up each id the instant that it is published.")
    jobs.call(trial.client(relay), _bodies(trial, 3))


@submit.requirement("stores all or none")
def _(trial: Trial) -> None:
    for place, size in (2, 3), (1, 3), (0, 3), (109, 110):
        jobs, pane = Jobs.emptied(trial), trial.watch("jobs")
        _, visible = _fail_an_insert(jobs, place, size)
        if count := max(visible, len(jobs.rows())):
            happened = f"Workers could see {count} of them."
            advice = (
                "Each statement commits by itself, unless you open a transaction round them all."
            )
            trial.wrong("half a batch", "None of them is stored.", happened, advice)
        if heard := _announced(pane):
            happened = f"`jobs` carried {brief(heard)}."
            trial.wrong("announced a failed batch", "Nothing is announced.", happened)


@submit.requirement("lets a failed insert's exception out")
def _(trial: Trial) -> None:
    import psycopg

    def expect(kind: type[Exception], call: Future[Any]) -> None:
        if not isinstance(error := call.exception(), kind):
            happened = f"You raised {brief(error)}." if error else "You returned as usual."
            advice = "The caller has to learn that nothing was stored, and why."
            trial.wrong("error hidden", f"`{kind.__name__}` comes out.", happened, advice)

    jobs = Jobs.emptied(trial)
    expect(psycopg.errors.UniqueViolation, _fail_an_insert(jobs, 1)[0])
    trial.given("Of two bodies, the second is `{}`, which breaks the table's `CHECK`.")
    jobs.finish(call := jobs.start(trial.client(), [{"order": 4}, {}]), may_raise=Exception)
    if not call.exception():  # an answer that saw it coming may raise an error of its own
        expect(psycopg.errors.CheckViolation, call)


@submit.requirement("returns as usual if the broker is down")
def _(trial: Trial) -> str:
    advice = "Catch any `redis.RedisError`. A caller that sees one would submit the jobs again."
    refusing, mute, dying = trial.relay(), trial.relay(), trial.relay()
    refusing.cut(for_good=True)
    mute.before(None, lambda _: mute.go_silent())
    dying.after(None, lambda _: dying.cut(for_good=True))
    for relay, fault in (refusing, "is down"), (mute, "does not answer"), (dying, "dies midway"):
        jobs, bodies = Jobs.emptied(trial), _bodies(trial, 2)
        trial.given(f"The broker {fault}.", raises={redis.RedisError: advice})
        jobs.call(trial.client(relay, socket_timeout=0.1), list(bodies))
        _expect_stored(jobs, bodies)
    jobs, bodies = Jobs.emptied(trial), _bodies(trial, 2)
    trial.admin.execute_command("ACL", "SETUSER", trial.admin.acl_whoami(), "-publish")
    trial.given("The broker answers `PUBLISH` with an error.", raises={redis.RedisError: advice})
    jobs.call(trial.client(), list(bodies))
    _expect_stored(jobs, bodies)
    return "Every id could be claimed, a bad batch left no trace, and a dead broker cost no job."


take_over = Exercise("take_over")


def _expect_job(trial: Trial, result: Any, job: Job | None, mistake: str, advice: str = "") -> None:
    expected = (str(job.id), job.body, job.progress) if job else None
    is_row = isinstance(result, list | tuple) and result
    if ((str(result[0]), *result[1:]) if is_row else result) != expected:
        trial.wrong(mistake, f"{expected}.", f"You returned {brief(result)}.", advice)


@take_over.requirement("returns `(id, body, progress)`, or `None`")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    trial.given("The only job has no owner.")
    job = jobs.add(1)
    _expect_job(trial, jobs.call("ana", 60), job, "wrong result")
    jobs = Jobs.emptied(trial)
    trial.given("There are no jobs.")
    _expect_job(trial, jobs.call("ana", 60), None, "wrong result")


@take_over.requirement("takes a job with no owner, or whose lease has run out")
def _(trial: Trial) -> None:
    for owner, age, lease in (
        ("ana", 61, 60),
        ("ana", 4, 2.5),
        ("bo", 601, 600),
        ("ana", 1, 0),
        ("ana", 86_410, 60),
        (None, 5, 60),
    ):
        jobs = Jobs.emptied(trial)
        job = jobs.add(1, owner, age)
        state = f"`owner` is {owner!r}, and `claimed_at` is {age} s ago"
        trial.given(f"bo sweeps, and `lease` is {lease}. The only job's {state}.")
        _expect_job(trial, jobs.call("bo", lease), job, "job left waiting")
    jobs = Jobs.emptied(trial)
    job = jobs.add(1, "ana", 900)._replace(progress=9)
    jobs.admin.execute("UPDATE jobs SET progress = 9")
    trial.given("ana packed the last of 9 tins, and died before she could set `done`.")
    _expect_job(trial, jobs.call("bo", 60), job, "job left waiting")


@take_over.requirement("leaves a job whose lease still runs")
def _(trial: Trial) -> None:
    for owner, age, lease in (
        ("ana", 0, 20),
        ("bo", 50, 60),
        ("ana", 89_990, 90_000),
        ("ana", 0, 0.9),
    ):
        jobs, ends = Jobs.emptied(trial), time.monotonic() + lease - age
        jobs.add(1, owner, age)
        trial.given(f"bo sweeps, and `lease` is {lease}. {owner} claimed the only job {age} s ago.")
        result = jobs.call("bo", lease)
        if time.monotonic() < ends:  # on a busy machine, the shortest lease may really run out
            _expect_job(trial, result, None, "stole a job")
            jobs.expect_no_change()


@take_over.requirement("leaves a job that is done")
def _(trial: Trial) -> None:
    for owner, age in ("ana", 900), (None, None):
        jobs = Jobs.emptied(trial)
        jobs.add(1, owner, age, done=True)
        trial.given(f"The only job is `done` already, and its `owner` is {owner!r}.")
        _expect_job(trial, jobs.call("bo", 60), None, "redid a job")
        jobs.expect_no_change()


@take_over.requirement("records the claim, on that job alone")
def _(trial: Trial) -> None:
    for worker, owner, age in ("bo", None, None), ("O'Brien", "ana", 900):
        jobs = Jobs.emptied(trial)
        first, second = jobs.add(1, owner, age), jobs.add(2, owner, age)
        trial.given(f"{worker} sweeps, and two jobs are {'abandoned' if owner else 'new'}.")
        result = jobs.call(worker, 60)
        jobs.expect_claim(second if str(second.id) in str(result) else first, worker)


@take_over.requirement("takes the oldest by `id`")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    ages = {7: 5000, 4: None, 8: None, 3: 700, 6: None, 5: 9000}
    free = {rank: jobs.add(rank, "ana" if age else None, age) for rank, age in ages.items()}
    jobs.add(1, "ana", 900, done=True)
    jobs.add(2, "ana", 5)
    for number, rank in enumerate(sorted(free), start=1):
        trial.given(
            "The job with id 1 is done, and 2 is in hand. 3, 5 and 7 are abandoned, and 4, 6 and 8 "
            f"are new. This is call {number}."
        )
        _expect_job(trial, jobs.call("bo", 60), free[rank], "wrong job")


@take_over.requirement("never waits for a rival")
def _(trial: Trial) -> None:
    jobs = Jobs.emptied(trial)
    locked, free = jobs.add(1), jobs.add(2)
    jobs.rival.execute("UPDATE jobs SET owner = 'rival' WHERE id = %s", [locked.id])
    for job, others in (free, "One other is free"), (None, "No other is free"):
        trial.given(f"A rival is claiming the oldest job, and has not committed. {others}.")
        if jobs.waits(call := jobs.start("bo", 60)):
            advice = "`FOR UPDATE SKIP LOCKED` passes over a row that a rival has locked."
            trial.wrong("waited", "No waiting.", "You waited for the rival's lock.", advice)
        _expect_job(trial, jobs.finish(call), job, "wrong job")


@take_over.requirement("never shares a job with a rival")
def _(trial: Trial) -> str:
    for owner, age in (None, None), ("ana", 9000):
        jobs = Jobs.emptied(trial)
        both = jobs.add(1, owner, age), jobs.add(2, owner, age)
        trial.given("Two jobs are free. Just before you write, a rival takes any that is unlocked.")
        result, taken = jobs.race("bo", 60)
        if taken is None:
            happened = "You had both locked, so the rival found none."
            advice = "`FOR UPDATE` locks every row that it returns. Add `LIMIT 1`."
            trial.wrong("locked too much", "A job each.", happened, advice)
        if str(taken) in str(result):
            advice = "A lock ends with its transaction, so choose and write in one statement."
            trial.wrong("claimed twice", "A job each.", "You took the rival's job too.", advice)
        _expect_job(trial, result, both[taken == both[0].id], "job left waiting")
    return "You took new and abandoned jobs, oldest first, and neither waited nor collided."

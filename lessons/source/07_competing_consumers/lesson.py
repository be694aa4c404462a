# %% [markdown]
"""
# 07. Competing consumers: everyone heard, so who does the job?

The shop publishes each order on the channel `jobs`. A worker in the warehouse subscribes, and packs a parcel for each order that it hears.

One worker could not pack fast enough, so the shop started two more copies of the same program. The next morning, customers began to write in about their parcels.

This lesson mends that with PostgreSQL, and assumes that you can read SQL's `SELECT`, `INSERT` and `UPDATE`. To share out work with no database, see [lesson 12](12_lists_and_streams.ipynb).

First, what did the customers get? Three subscribers play the workers.
"""

# %%
import lab

server = lab.server()
r = server.client()

# %% [markdown] tags=["predict", "number"] name="three-workers"
"""
Three workers subscribe to the channel `jobs`. Each packs one parcel for every order that it hears. Ten orders are published. How many parcels are packed in all?

- [x] 30
  The workers packed 30 parcels.
- [ ] 10
  A work queue would give each order to one worker. A channel does not share out its messages.
- [ ] 11 to 29
  The workers do not race for a message, so chance plays no part. Each gets a copy of its own.
"""

# %%
workers = [lab.watch(server, "jobs", name=f"worker {number}") for number in (1, 2, 3)]

orders = range(1, 11)
for order in orders:
    r.publish("jobs", order)  # PUBLISH jobs 1

packed = {}
for number, worker in enumerate(workers, start=1):
    worker.catch_up()
    packed[f"worker {number}"] = [int(message.data) for message in worker.messages]
    worker.close()
parcels = [order for its in packed.values() for order in its]
lab.show.timeline(orders, packed | {"customers": parcels})

# %% tags=["observe"]
f"The workers packed {len(parcels)} parcels."

# %% [markdown] tags=["answer"]
"""
Every subscriber gets every message. So each of the three workers packed all ten orders, and each customer got three parcels.

More subscribers do not share the work. They only repeat it.
"""

# %% [markdown]
"""
A copy for everyone suits different services, but not copies of one. What the shop wants here is **competing consumers**: several workers wait for jobs, and each job goes to exactly one of them.

## Let the database decide

Something must pick one winner for each job. Pub/Sub cannot do that, but the shop's database can. So each job becomes a row in PostgreSQL. The message becomes a mere doorbell, which tells the workers to look at that row.

We talk to PostgreSQL through the library psycopg. With `autocommit=True`, each statement is **committed** as it runs: its changes become permanent, and other connections can see them.
"""

# %%
database = lab.postgres()
db = database.connect(autocommit=True)  # a plain psycopg connection

# %% [markdown]
"""
Here is the table of jobs. Three of its columns matter for now:

- `id` names the job. It comes from `uuidv7()`, which is new in PostgreSQL 18, and makes ids that sort by time.
- `body` holds the job itself, as JSON. The `CHECK` refuses a body that has no `order` in it.
- `owner` is the worker that has taken the job.

The other columns will help us when a worker dies.
"""

# %%
_ = db.execute("""
    DROP TABLE IF EXISTS jobs;
    CREATE TABLE jobs (
        id uuid PRIMARY KEY DEFAULT uuidv7(),
        body jsonb NOT NULL CHECK (body ? 'order'),  -- jsonb's ? means "has this key"
        owner text,                                  -- NULL until a worker claims it
        claimed_at timestamptz,
        progress int NOT NULL DEFAULT 0,
        done boolean NOT NULL DEFAULT false
    )""")

# %% [markdown]
"""
To submit a job, we insert its row, which commits it. Then we publish its id. The code uses three things that you will need in the exercises:

- Each `%s` stands for a value from the list that follows. The values travel apart from the SQL, so they need no quoting.
- `Jsonb` marks a dict as JSON.
- `RETURNING` makes a statement give back columns of the rows that it wrote. `fetchone()` reads one such row, as a tuple, or gives `None` if there is none.
"""

# %%
from psycopg.types.json import Jsonb


def add_job(body):
    row = db.execute("INSERT INTO jobs (body) VALUES (%s) RETURNING id", [Jsonb(body)]).fetchone()
    r.publish("jobs", str(row[0]))
    return row[0]


job_id = add_job({"order": 1001, "tins": 5})
db.execute("SELECT body, owner FROM jobs WHERE id = %s", [job_id]).fetchone()

# %% tags=["claim"]
assert db.execute("SELECT uuidv7() > %s", [job_id]).fetchone() == (True,)
query, _ = db.execute("SELECT current_query(), %s", ["apart"]).fetchone()
assert query == "SELECT current_query(), $1"
has_key = "SELECT body ? 'order', body ? 'owner' FROM jobs WHERE id = %s"
assert db.execute(has_key, [job_id]).fetchone() == (True, False)

# %% [markdown]
"""
The job is stored, and has no owner yet. Every worker hears its id, and tries to **claim** it, by writing its own name in `owner`.

The obvious way to claim a job takes two statements. Look whether the job is free, and if it is, write your name.
"""

# %%
LOOK = "SELECT owner FROM jobs WHERE id = %s"
WRITE = "UPDATE jobs SET owner = %s WHERE id = %s"


def look_then_write(db, job_id, me):
    (owner,) = db.execute(LOOK, [job_id]).fetchone()
    if owner is None:
        db.execute(WRITE, [me, job_id])
    return owner is None


# %% [markdown]
"""
All the workers hear the id at the same instant, so their statements can interleave. We will play two workers by hand, one statement at a time. A statement's **`rowcount`** says how many rows it changed.
"""

# %% [markdown] tags=["predict"] name="two-look-at-once"
"""
Ana and Bo each have an autocommit connection to PostgreSQL. Each reads the same job, and sees that it has no owner. Ana runs `UPDATE jobs SET owner = 'Ana' WHERE id = ...`. Then Bo runs the same statement, with his own name. What does Bo's `UPDATE` do?

- [x] It overwrites Ana's name
  Bo's `UPDATE` changed 1 row, and the owner is Bo.
- [ ] It changes no row, as Ana was first
  His `WHERE` asks only for the id, and the row still has that id.
- [ ] It fails with a conflict error
  His read and his write are committed separately, so PostgreSQL sees no conflict between them.
- [ ] It waits until Ana disconnects
  Ana's lock on the row ended when her statement was committed, which was at once.
"""

# %%
wanted = add_job({"order": 1001})

with database.connect(autocommit=True) as ana, database.connect(autocommit=True) as bo:
    print("Ana sees the owner", ana.execute(LOOK, [wanted]).fetchone()[0])
    print("Bo sees the owner", bo.execute(LOOK, [wanted]).fetchone()[0])
    by_ana = ana.execute(WRITE, ["Ana", wanted]).rowcount
    by_bo = bo.execute(WRITE, ["Bo", wanted]).rowcount

(last_owner,) = db.execute(LOOK, [wanted]).fetchone()
print(f"Rows changed: {by_ana} by Ana, and {by_bo} by Bo. The owner is {last_owner}.")

# %% tags=["observe"]
f"Bo's `UPDATE` changed {by_bo} row{'s' * (by_bo != 1)}, and the owner is {last_owner}."

# %% [markdown] tags=["answer"]
"""
What Bo saw was out of date by the time that he wrote. Nothing in his `UPDATE` said that the job must still be free, so PostgreSQL did as it was told.

Ana and Bo each believe that they have won, and each will pack the parcel.
"""

# %% [markdown]
"""
Both workers claimed the job, because the job changed between the look and the write. So make the look part of the write: put `owner IS NULL` in the `UPDATE` itself. A worker then learns whether it has won from the number of rows that it changed.
"""


# %%
def write_if_free(db, job_id, me):
    query = "UPDATE jobs SET owner = %s WHERE id = %s AND owner IS NULL"
    return db.execute(query, [me, job_id]).rowcount == 1


# %% [markdown]
"""
A look takes well under a millisecond, so you may doubt that this happens in practice. Let us hold a real race.

Each worker is a thread, with a subscription and a database connection of its own. It tries to claim every job that it hears of, and counts its wins.
"""


# %%
def work(me, try_to_claim, ready):
    won = 0
    with database.connect(autocommit=True) as db, r.pubsub() as pubsub:
        pubsub.subscribe("jobs")
        pubsub.get_message(timeout=5)
        ready.wait(timeout=10)  # until every worker is subscribed
        while (message := pubsub.get_message(timeout=10)) and message["data"] != b"stop":
            won += try_to_claim(db, message["data"].decode(), me)
    return won


# %% [markdown]
"""
`race` starts the workers, and waits until all of them are subscribed. Then it submits 60 jobs, and draws how many each worker won.
"""

# %%
import threading
from concurrent.futures import ThreadPoolExecutor

ways = {"look, then write": look_then_write, "write if free": write_if_free}
jobs, wins = 60, {}


def race(claim="look, then write", workers=3):
    if workers not in range(1, 51):
        raise lab.LabError("Use from 1 to 50 workers: each takes one of PostgreSQL's connections.")
    names = [f"worker {number + 1}" for number in range(workers)]
    ready = threading.Barrier(workers + 1)
    with ThreadPoolExecutor(workers) as pool:
        running = {name: pool.submit(work, name, ways[claim], ready) for name in names}
        ready.wait(timeout=10)
        for order in range(jobs):
            add_job({"order": order})
        r.publish("jobs", "stop")
    wins[claim] = {name: result.result() for name, result in running.items()}
    return lab.show.bars({f"Orders: {jobs}. Parcels: {sum(wins[claim].values())}": wins[claim]})


# %% [markdown]
"""
Compare the number of parcels with the number of orders. Then switch between the two ways of claiming, and add workers.
"""

# %% tags=["varying"]
lab.show.explore(race, claim=list(ways), workers=[1, 2, 3, 5, 8])

# %% tags=["claim"]
race("write if free", 5)
assert sum(wins["write if free"].values()) == 60 <= sum(wins["look, then write"].values())
blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
for way, also_wins in (look_then_write, True), (write_if_free, False):
    contested = add_job({"order": 0})
    with database.connect(autocommit=True) as rival, ThreadPoolExecutor() as pool:
        with db.transaction():
            assert way(db, contested, "first")
            second = pool.submit(way, rival, contested, "second")
            lab.wait_until(lambda: db.execute(blocked).fetchone())
        assert second.result() == also_wins

# %% [markdown]
"""
With "look, then write", several workers often look before any of them has written, and so there are more parcels than orders.

With "write if free", the two numbers are always equal. The first `UPDATE` to reach the row **locks** it, which makes the other updates wait. When their turn comes, PostgreSQL tests the condition again for each of them. By then the job has an owner, so exactly one worker wins.

That is how PostgreSQL behaves at its default **isolation level**, `READ COMMITTED`. The level says how strictly work on different connections is kept apart. At a stricter one, a loser can get an error instead.

### Exercise 1: `claim`

Write the claim that the shop will really use. In all of these exercises, `db` is an autocommit connection.

- If the job `job_id` is free, set its `owner` to `worker`, and return the job's body.
- Also set its `claimed_at` to `now()`. The race left that out, but it is how we will spot a worker that has died.
- If the job has an owner already, change nothing, and return `None`.

*About four lines.*
"""


# %% tags=["stub"]
def claim(db, job_id, worker):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Looking first and updating afterwards lets a rival in between. Can the `UPDATE` do the looking?
2. Put `owner IS NULL` in the `WHERE` clause, and add `RETURNING body`. A row means that you won.
3. `row = db.execute("UPDATE jobs SET owner = %s, claimed_at = now() WHERE id = %s AND ... RETURNING body", [worker, job_id]).fetchone()`, then return `row[0]` if there is a row.
"""


# %% tags=["solution"]
def claim(db, job_id, worker):
    row = db.execute(
        "UPDATE jobs SET owner = %s, claimed_at = now() "
        "WHERE id = %s AND owner IS NULL RETURNING body",
        [worker, job_id],
    ).fetchone()
    return row[0] if row else None


# %% [markdown] tags=["why"]
"""
One statement tests the job, claims it and fetches its body. So no rival can slip in between, and there is no need for a second query.

The body comes from the row, and not from the message. That keeps the message small, and leaves only one copy of the job to trust: the one in the database.
"""

# %% [markdown]
"""
## Going further

### When to ring the doorbell

A real checkout writes several rows that belong together. If one of them cannot be written, none should be. A **transaction** gives you that: it is a group of statements that are committed together, or not at all.

In psycopg, `with db.transaction():` commits as its block ends. If the block raises, all of its changes are undone. Here the second body has no `order`, so the table refuses it.
"""

# %%
import psycopg

try:
    with db.transaction():
        for body in ({"order": 1003}, {"note": "no order"}):
            db.execute("INSERT INTO jobs (body) VALUES (%s)", [Jsonb(body)])
except psycopg.Error as error:
    print("The block raised", type(error).__name__)

(kept,) = db.execute(
    "SELECT count(*) FROM jobs WHERE body = %s", [Jsonb({"order": 1003})]
).fetchone()
print("Rows for order 1003:", kept)

# %% tags=["claim"]
assert kept == 0

# %% [markdown]
"""
The first insert had succeeded, and it was undone too.

It is natural to put the `publish` inside the block as well, next to its insert. That is what happens if the checkout calls our `add_job` there.
"""

# %% [markdown] tags=["predict"] name="inside-the-transaction"
"""
A checkout opens a PostgreSQL transaction, inserts a job, and publishes the job's id. Before the checkout commits, a worker on another connection runs `UPDATE jobs SET owner = ... WHERE id = ... AND owner IS NULL` for that id. What does the `UPDATE` do?

- [x] It changes no row, and returns at once
  The claim lost before the commit, and afterwards the job had no owner.
- [ ] It waits for the commit, and then wins
  An `UPDATE` waits only for a row that it can see. This row is not there for it yet.
- [ ] It changes the row, and returns at once
  The checkout can see its own new row, but no other connection can until the commit.
- [ ] It raises an error about the id
  To SQL, a `WHERE` that matches nothing is no error. That is what makes this bug so quiet.
"""

# %%
with database.connect(autocommit=True) as worker_db, db.transaction():  # `db` is the checkout
    job_id = add_job({"order": 1002})
    won = write_if_free(worker_db, job_id, "worker 1")

print("Claimed:", won)
(owner,) = db.execute("SELECT owner FROM jobs WHERE id = %s", [job_id]).fetchone()
print("Owner after the commit:", owner)

# %% tags=["observe"]
f"The claim {'won' if won else 'lost'} before the commit, and afterwards the job had {'an' if owner else 'no'} owner."

# %% [markdown] tags=["answer"]
"""
A new row is invisible to other connections until it is committed. But `PUBLISH` is no part of PostgreSQL's transaction, so the message went out straight away.

Every worker that tries so soon changes no row, and concludes that someone else has won. Then the commit comes. The job sits there with no owner, and its doorbell never rings again.
"""

# %% [markdown]
"""
### Exercise 2: `submit`

Write the checkout's side, so that a worker can claim every job that it hears of. `client` is a redis-py client of the broker, the Pub/Sub server.

- Insert a job for each dict in `bodies`: all of them, or none. If an insert fails, let its exception out.
- Publish each new job's id on `jobs`. It comes back as a `UUID`, so publish `str(job_id)`.
- If the broker is down, `publish` raises a `redis.RedisError`. The jobs are stored all the same, so return as usual.

*About eight lines.*
"""

# %% tags=["stub"]
import redis
from psycopg.types.json import Jsonb


def submit(db, client, bodies):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. A worker can hear an id in a millisecond. What does it see in the table at that moment?
2. Insert inside `with db.transaction():`, collecting the ids. The commit happens as that block ends, so publish after it.
3. `db.execute("INSERT INTO jobs (body) VALUES (%s) RETURNING id", [Jsonb(body)]).fetchone()[0]` gives an id. After the block, `client.publish("jobs", str(job_id))` for each, in a `try`.
"""

# %% tags=["solution"]
import contextlib

import redis
from psycopg.types.json import Jsonb


def submit(db, client, bodies):
    insert = "INSERT INTO jobs (body) VALUES (%s) RETURNING id"
    with db.transaction():
        ids = [db.execute(insert, [Jsonb(body)]).fetchone()[0] for body in bodies]
    with contextlib.suppress(redis.RedisError):
        for job_id in ids:
            client.publish("jobs", str(job_id))


# %% [markdown] tags=["why"]
"""
The ids are published only after the block has committed, so a worker can see every job that it hears of. If an insert raises, the publishing is skipped.

A failed `publish` must not look like a failed submission. If it did, the caller would try again, and store every job twice. At work, log the failure.

A failed `publish`, or a crash just after the commit, leaves a job that nobody has heard of. That is the better way to fail, because the job exists and can be found. The next section finds it.
"""

# %% [markdown]
"""
### Jobs that nobody heard of

A channel stores nothing. If no worker is listening when a job is published, its doorbell is never heard.

So each worker also **sweeps**: it asks the table for the oldest job that has no owner, and claims that one. It sweeps when it starts, and every few seconds after that.

Read the sweep from the inside out. The inner `SELECT` picks one job, and the outer `UPDATE` claims it. Two clauses keep sweepers out of each other's way:

- `FOR UPDATE` locks the row that the `SELECT` picks, so that a rival cannot pick it too.
- `SKIP LOCKED` passes over any row that a rival has locked, instead of waiting for it.
"""

# %%
SWEEP = """
    UPDATE jobs SET owner = %s, claimed_at = now()
    WHERE id = (SELECT id FROM jobs WHERE owner IS NULL
                ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, body"""

# %% [markdown]
"""
To try it, we empty the table, and add two jobs while nobody is subscribed. Then two workers sweep. The first does so inside a transaction, so that it still holds its lock when the second arrives.
"""

# %%
db.execute("TRUNCATE jobs")
for order in (2001, 2002):
    add_job({"order": order, "tins": 5})  # nobody is subscribed

with database.connect(autocommit=True) as worker_db, db.transaction():
    worker_db.execute("SET lock_timeout = '2s'")  # without SKIP LOCKED it would wait for ever
    mine = db.execute(SWEEP, ["worker 1"]).fetchone()  # locked until this block ends
    theirs = worker_db.execute(SWEEP, ["worker 2"]).fetchone()

[row and row[1] for row in (mine, theirs)]

# %% tags=["claim"]
assert (mine[1]["order"], theirs[1]["order"]) == (2001, 2002)

# %% [markdown]
"""
Each worker got a different job, and neither had to wait.

### A worker dies halfway

One failure is left. A worker may claim a job, and die before it has finished. That job has an owner, so the sweep will never pick it up.

The cure is to make a claim run out. A worker renews `claimed_at` after each step of its job, to show that it is alive. A claim that must be renewed is called a **lease**. If the lease is not renewed for long enough, its owner is presumed dead.

The function `pack` packs an order one tin at a time. After each tin, it saves its `progress` and renews its lease. `lab.Crash` plays the part of a power cut.
"""


# %%
def pack(job_id, me, start, dies_after=None):
    (body,) = db.execute("SELECT body FROM jobs WHERE id = %s", [job_id]).fetchone()
    for tin in range(start + 1, body["tins"] + 1):
        print(f"{me} packs tin {tin}")
        if tin == dies_after:
            raise lab.Crash
        save = "UPDATE jobs SET progress = %s, claimed_at = now() WHERE id = %s AND owner = %s"
        if not db.execute(save, [tin, job_id, me]).rowcount:
            return  # we were too slow, and the job is someone else's now
    db.execute("UPDATE jobs SET done = true WHERE id = %s AND owner = %s", [job_id, me])


# %% [markdown]
"""
Worker 1 starts on an order of five tins, and dies just after it has packed the third. Worker 2 takes the job over, and carries on from the progress that was saved.
"""

# %%
import contextlib

take = "UPDATE jobs SET owner = %s, claimed_at = now() WHERE id = %s RETURNING progress"
job_id = add_job({"order": 2003, "tins": 5})
db.execute(take, ["worker 1", job_id])
with contextlib.suppress(lab.Crash):
    pack(job_id, "worker 1", start=0, dies_after=3)

(saved,) = db.execute(take, ["worker 2", job_id]).fetchone()
pack(job_id, "worker 2", start=saved)

# %% tags=["claim"]
assert saved == 2

# %% [markdown]
"""
The job was finished, but tin 3 was packed twice. The crash came after the packing and before the saving, so the table knew of only two tins.

Saving first would be no better, because a crash would then skip a tin. To skip nothing, you must accept a repeat now and then, unless a step and its record can be committed together. So make each step safe to repeat.

We took that job over by hand, because we knew that its owner was dead. A sweep cannot know that, and has to go by the age of the lease.

In SQL, `make_interval(secs => %s)` turns a number of seconds into a length of time, which you can subtract from `now()`. Here we make a job that was claimed 90 seconds ago, and ask whether a lease of 60 seconds, or one of 600, would have run out.
"""

# %%
old_job = add_job({"order": 2004, "tins": 5})
backdate = "UPDATE jobs SET owner = 'worker 1', claimed_at = now() - interval '90 s' WHERE id = %s"
db.execute(backdate, [old_job])

has_run_out = "SELECT claimed_at < now() - make_interval(secs => %s) FROM jobs WHERE id = %s"
{
    f"lease of {lease} s": db.execute(has_run_out, [lease, old_job]).fetchone()[0]
    for lease in (60, 600)
}

# %% tags=["claim"]
assert db.execute(has_run_out, [60, old_job]).fetchone() == (True,)
assert db.execute(has_run_out, [600, old_job]).fetchone() == (False,)

# %% [markdown]
"""
### Exercise 3: `take_over`

Write a sweep that finds abandoned jobs as well as new ones. A job is available if it is not `done`, and one of these is true:

- it has no owner;
- it was last claimed more than `lease` seconds ago.

Claim the oldest available job, going by `id`, for `worker`. Return `(id, body, progress)`, or `None` if no job is available. Never wait for a rival. *One statement.*
"""


# %% tags=["stub"]
def take_over(db, worker, lease):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Start from the lesson's `SWEEP`. Only the inner `WHERE` and the `RETURNING` need to change.
2. A job is available if it is not done, and either has no owner or was claimed too long ago. `make_interval(secs => %s)` turns a number into an interval.
3. `WHERE NOT done AND (owner IS NULL OR claimed_at < now() - make_interval(secs => %s))`. Mind the brackets, and keep `FOR UPDATE SKIP LOCKED`.
"""


# %% tags=["solution"]
def take_over(db, worker, lease):
    query = """
        UPDATE jobs SET owner = %s, claimed_at = now()
        WHERE id = (
            SELECT id FROM jobs
            WHERE NOT done AND (owner IS NULL OR claimed_at < now() - make_interval(secs => %s))
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
        )
        RETURNING id, body, progress"""
    return db.execute(query, [worker, lease]).fetchone()


# %% [markdown] tags=["why"]
"""
A new job and an abandoned job are really one case: nobody holds a valid lease on either. All the times come from the database's clock, so the workers' own clocks need not agree.

Make the lease several times as long as the slowest step. Even so, a worker that was only slow may lose its job. It finds out at its next save, which changes no row unless `owner` is still its own name.
"""

# %% [markdown]
"""
### When does this design suit?

It suits a shop that has PostgreSQL anyway, and wants a job to be committed together with the order that caused it. The database is what makes the design correct. Pub/Sub only lets the workers start sooner than their next sweep.

It does not suit a shop with very many jobs or workers. Every worker tries to claim every job, and all but one of those queries are wasted. Then you want the broker itself to hand each job to one worker, as the lists and streams of [lesson 12](12_lists_and_streams.ipynb) do.

## Recap

- Pub/Sub gives every message to every subscriber. To share out work, something else must pick one winner.
- Claim a job with one `UPDATE` that has the condition inside it. Never look first and write afterwards.

From "Going further":

- Commit a job first, and publish its id afterwards.
- Sweep for jobs that nobody heard of, and for jobs whose lease has run out.
- After a crash, a step may be done twice. Make each step safe to repeat.

Four questions, to see what has stuck. The last three draw on "Going further".
"""

# %% [markdown] tags=["question"] name="load-on-the-database"
"""
Ten workers subscribe to `jobs`. Each tries to claim every job that it hears of, with one conditional `UPDATE`. Twenty jobs are published in a second. What does the database see for those jobs?

- [x] 200 claims, of which 20 win
  Each worker tries each job. With fifty workers and 200 jobs a second, that is 10,000 claims a second, of which 9,800 lose.
- [ ] 20 claims, all of which win
  Only one worker wins each job, but the others must run their `UPDATE` to find that out.
- [ ] 200 claims, all of which win
  That could happen if the workers looked first. With the condition in the `UPDATE`, each job has one winner.
"""

# %% tags=["claim"]
with lab.server(name="recap") as recap, database.connect(autocommit=True) as scratch:
    scratch.execute("CREATE TEMP TABLE jobs (LIKE jobs INCLUDING ALL)")
    crew, bell = [lab.watch(recap, "jobs", name=f"crew {n}") for n in range(10)], recap.client()
    twenty = (
        """INSERT INTO jobs (body) SELECT '{"order": 1}' FROM generate_series(1, 20) RETURNING id"""
    )
    for (new_id,) in scratch.execute(twenty).fetchall():
        bell.publish("jobs", str(new_id))
    tries = []
    for member in crew:
        member.catch_up()
        tries += [write_if_free(scratch, each.data.decode(), "crew") for each in member.messages]
    assert (len(tries), sum(tries)) == (200, 20)

# %% [markdown] tags=["question"] name="broker-outage"
"""
A checkout commits each job to PostgreSQL, and then publishes its id, ignoring any error from the broker. The workers subscribe, and also sweep the table every few seconds. The broker is down for an hour. What becomes of that hour's jobs?

- [x] They are all done, a few seconds late
  The jobs are in the table, and the next sweep finds them. Only the promptness is lost.
- [ ] They wait until the broker is back
  The sweep asks PostgreSQL directly, so it needs no broker.
- [ ] They are lost with their messages
  A message carries only an id. The job itself is a committed row.
"""

# %% tags=["claim"]
import redis

with lab.server(name="recap") as recap, database.connect(autocommit=True) as scratch:
    scratch.execute("CREATE TEMP TABLE jobs (LIKE jobs INCLUDING ALL)")
    (outage := lab.relay(recap)).cut(for_good=True)
    unheard = scratch.execute("""INSERT INTO jobs (body) VALUES ('{"order": 1}') RETURNING id""")
    new_id, rang = unheard.fetchone()[0], False
    with contextlib.suppress(redis.RedisError), redis.Redis.from_url(outage.url) as bell:
        bell.publish("jobs", str(new_id))
        rang = True
    assert not rang and scratch.execute(SWEEP, ["sweeper"]).fetchone()[0] == new_id

# %% [markdown] tags=["question"] name="long-step"
"""
Workers renew a job's lease after each step, and sweep for jobs whose lease has run out. The lease is 10 seconds, and one step takes 30. A healthy worker is 20 seconds into that step when another worker sweeps. What happens?

- [x] The sweeper takes the job, and repeats the step
  A slow worker looks just like a dead one. If every worker is as slow, the job may never finish.
- [ ] The sweeper skips the job, as its row is locked
  The lock ended when the claim was committed. After that, only the lease protects the job.
- [ ] The sweeper skips the job, as its owner is connected
  The row holds only a name and a time. The sweep knows nothing about connections.
"""

# %% tags=["claim"]
with database.connect(autocommit=True) as scratch, database.connect(autocommit=True) as sweeper:
    scratch.execute("DROP TABLE IF EXISTS recap; CREATE TABLE recap (LIKE jobs INCLUDING ALL)")
    scratch.execute(
        "INSERT INTO recap (body, owner, claimed_at, progress) "
        """VALUES ('{"order": 1}', 'slow', now() - interval '20 s', 2)"""
    )
    by_lease = SWEEP.replace("jobs", "recap").replace("id, body", "progress")
    by_lease = by_lease.replace("owner IS NULL", "claimed_at < now() - interval '10 s'")
    assert sweeper.execute(by_lease, ["sweeper"]).fetchone() == (2,)
    assert scratch.execute("UPDATE recap SET progress = 3 WHERE owner = 'slow'").rowcount == 0
    scratch.execute("DROP TABLE recap")

# %% [markdown] tags=["question"] name="plain-for-update"
"""
A sweep picks the oldest free job with `FOR UPDATE`, but without `SKIP LOCKED`. Two jobs are free. A rival has just claimed the older one, and has not yet committed. What does the sweep do?

- [x] It waits until the rival has finished
  `FOR UPDATE` waits for a locked row, even though another job is free. `SKIP LOCKED` is what lets it move on.
- [ ] It takes the other job at once
  That is what `SKIP LOCKED` adds. Without it, the sweep stops at the first locked row.
- [ ] It takes the same job as the rival
  That is the danger with no `FOR UPDATE` at all. The lock prevents it.
"""

# %% tags=["claim"]
with database.connect(autocommit=True) as scratch, database.connect(autocommit=True) as sweeper:
    scratch.execute("DROP TABLE IF EXISTS recap; CREATE TABLE recap (LIKE jobs INCLUDING ALL)")
    scratch.execute("""INSERT INTO recap (body) VALUES ('{"order": 1}'), ('{"order": 2}')""")
    patient = SWEEP.replace("jobs", "recap").replace(" SKIP LOCKED", "")
    with ThreadPoolExecutor() as helpers, scratch.transaction():
        scratch.execute(patient, ["rival"])
        sweeping = helpers.submit(sweeper.execute, patient, ["sweeper"])
        lab.wait_until(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        assert not sweeping.done()
    assert sweeping.result().fetchone()[1] == {"order": 2}
    scratch.execute("DROP TABLE recap")

# %% [markdown]
"""
**Challenge.** One job crashes every worker that touches it. Add a count of attempts, and set the job aside after three. Who should be told, and how?
"""

# %% [markdown]
"""
# 07. Competing consumers: everyone heard, so who does the job?

One worker in the warehouse could not pack the orders fast enough, so the shop started two more. The next morning, customers began to write in, puzzled and rather pleased.
"""

# %% [markdown] tags=["predict"]
"""
Three workers subscribe to `jobs`, and ten orders are published. How many parcels are packed?
"""

# %%
import lab

server = lab.server()
r = server.client()
workers = [lab.watch(server, "jobs", name=f"worker {number}") for number in (1, 2, 3)]

orders = range(1, 11)
for order in orders:
    r.publish("jobs", order)  # PUBLISH jobs 1

packed = []
for worker in workers:
    worker.catch_up()
    packed += [int(message.data) for message in worker.messages]
    worker.close()
lab.show.timeline(orders, {"packed": packed})

# %% [markdown] tags=["answer"]
"""
Thirty. Every subscriber gets every message, so more workers only repeat the work. What the shop wants is **competing consumers**: each job goes to exactly one of them.
"""

# %% tags=["claim"]
assert len(packed) == 30

# %% [markdown]
"""
## Let the database decide

Pub/Sub cannot pick a winner, but the shop's database can. So a job becomes a row in PostgreSQL, and the message is only a doorbell, which says "look at this row".

We talk to it through psycopg. `uuidv7()`, which is new in PostgreSQL 18, makes ids that sort by time, and `jsonb` holds the job itself. With `autocommit=True`, each statement is committed as it runs.
"""

# %%
database = lab.postgres()
db = database.connect(autocommit=True)  # a plain psycopg connection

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
To submit a job: insert, commit, and publish the id. Values travel apart from the SQL, each in the place of a `%s`, `Jsonb` marks a dict as JSON, and `RETURNING` makes a statement give back rows.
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
Every worker hears the id and tries to **claim** the row, by writing its name there. Here are two ways. The first looks, and then writes. The second makes the look part of the write, and learns from the number of rows changed whether it won.
"""


# %%
def look_then_write(db, job_id, me):
    (owner,) = db.execute("SELECT owner FROM jobs WHERE id = %s", [job_id]).fetchone()
    if owner is None:
        db.execute("UPDATE jobs SET owner = %s WHERE id = %s", [me, job_id])
    return owner is None


def write_if_free(db, job_id, me):
    query = "UPDATE jobs SET owner = %s WHERE id = %s AND owner IS NULL"
    return db.execute(query, [me, job_id]).rowcount == 1


# %% [markdown]
"""
Now a race, for 60 jobs. Each worker is a thread, with a subscription and a database connection of its own.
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


# %% [markdown] tags=["predict"]
"""
Looking takes well under a millisecond. Will the first way ever let two workers have the same job? Run the cell, then switch between the two ways, and add workers.
"""

# %% tags=["varying"]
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


lab.show.explore(race, claim=list(ways), workers=[1, 2, 3, 5, 8])

# %% [markdown] tags=["answer"]
"""
Often. All the workers hear at the same instant, so several look before any has written. With the condition inside the `UPDATE`, PostgreSQL locks the row, makes the others wait, and tests the condition again for each. Exactly one wins. (That is at the default isolation level, `READ COMMITTED`. At a stricter one, a loser can get an error instead.)
"""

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
### Exercise 1: `claim`

Claim one job for `worker`: set its `owner`, and set `claimed_at` to `now()`, which the demonstration left out: it is how we will spot a worker that has died. Return the job's body if you won, and `None` if it has an owner already. In these exercises, `db` is an autocommit connection. *About four lines.*
"""


# %% tags=["stub"]
def claim(db, job_id, worker):
    raise NotImplementedError


# %% [markdown] tags=["hints"]
"""
1. Looking first and updating afterwards leaves a gap. Can the `UPDATE` do the looking?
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
One statement tests, claims and fetches, so there is no gap for a rival and no second query. The body comes from the row, not the message, which keeps the message small and the database the only source of truth.
"""

# %% [markdown]
"""
## Going further

### The doorbell rings too soon

A real checkout writes several rows that belong together. `with db.transaction():` commits them all as the block ends, or none if it raises. It is natural to put the `publish` in there too.
"""

# %% [markdown] tags=["predict"]
"""
A worker hears the id while the transaction is still open. Does its claim win, lose, or wait for the commit?
"""

# %%
with database.connect(autocommit=True) as worker_db, db.transaction():  # the checkout's
    job_id = add_job({"order": 1002})
    won = write_if_free(worker_db, job_id, "worker 1")

print("Claimed:", won)
(owner,) = db.execute("SELECT owner FROM jobs WHERE id = %s", [job_id]).fetchone()
print("Owner after the commit:", owner)

# %% [markdown] tags=["answer"]
"""
It loses, at once. A row is invisible to others until it is committed, so every worker concludes that someone else won. The job then sits there, and the bell never rings again. `PUBLISH` is no part of PostgreSQL's transaction.
"""

# %% tags=["claim"]
assert not won and owner is None

# %% [markdown]
"""
### Exercise 2: `submit`

Insert a job for each dict in `bodies`, all or none, and publish each id on `jobs`. If an insert fails, let its exception out. If the broker is down, and `publish` raises a `redis.RedisError`, the jobs are stored all the same, so return as usual. *About eight lines.*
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
The announcements wait until the block has committed, and an exception skips them. A failed `publish` must not look like a failed submission, or the caller would try again and store every job twice; at work, log it. That, or a crash just after the commit, leaves a job that nobody has heard of. It is the better way to fail, because the job exists, and the next section finds it.
"""

# %% [markdown]
"""
### Jobs that nobody heard of

The bell is delivered at most once. So each worker also **sweeps**, when it starts and every few seconds after: it claims the oldest waiting job, whichever that is. `FOR UPDATE` locks the row that it picks, and `SKIP LOCKED` passes over any that a rival has locked, so sweepers neither collide nor queue.
"""

# %%
SWEEP = """
    UPDATE jobs SET owner = %s, claimed_at = now()
    WHERE id = (SELECT id FROM jobs WHERE owner IS NULL
                ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, body"""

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
### A worker dies halfway

A long job saves its progress as it goes, and renews `claimed_at` each time. The claim is then a **lease**: if it is not renewed for long enough, its owner is presumed dead. `lab.Crash` plays the power cut.
"""

# %%
import contextlib


def pack(job_id, me, start, dies_after=None):
    (body,) = db.execute("SELECT body FROM jobs WHERE id = %s", [job_id]).fetchone()
    for tin in range(start + 1, body["tins"] + 1):
        print(f"{me} packs tin {tin}")
        if tin == dies_after:
            raise lab.Crash
        save = "UPDATE jobs SET progress = %s, claimed_at = now() WHERE id = %s AND owner = %s"
        if not db.execute(save, [tin, job_id, me]).rowcount:
            return  # we were too slow, and the job is someone else's now
    db.execute("UPDATE jobs SET done = true WHERE id = %s", [job_id])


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
The job was finished, but tin 3 was packed twice: the crash came between doing and saving. Unless a step can be committed together with its record, a scheme that skips nothing must repeat a step now and then, so make each step safe to repeat.

We took that job over by hand, knowing that its owner was dead. A sweep has to go by the lease.

### Exercise 3: `take_over`

Claim the oldest job, by `id`, that is not `done`, and that either has no owner or was last claimed more than `lease` seconds ago. Return `(id, body, progress)`, or `None` if there is none. Never wait for a rival. In SQL, `make_interval(secs => %s)` turns a number of seconds into something that you can subtract from `now()`. *One statement.*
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
New and abandoned jobs are one case: nobody holds a valid lease. All the times come from the database's clock, so workers need not agree on theirs. Make the lease several times as long as the slowest step. A worker that was only slow finds out at its next save, which requires `owner` to be its own name.
"""

# %% [markdown]
"""
### When does this design suit?

It suits a shop that has PostgreSQL anyway, and wants a job to be committed together with the order that caused it. The database makes it correct, and Pub/Sub only makes it prompt: with the broker down, the sweep still gets everything done.

It is too small when jobs or workers are many. Each job costs one query from every worker, and all but one are wasted. Then you want the broker itself to hand each job to one worker, as the lists and streams of [lesson 12](12_lists_and_streams.ipynb) do.

## Recap

- Pub/Sub broadcasts. To share work, something else must pick one winner.
- Claim with a conditional `UPDATE`, never with a look and then a write.
- Commit first, and announce afterwards.
- Sweep for jobs that were never heard, or whose lease has run out. Steps will sometimes repeat.

**Questions**

1. Fifty workers, and 200 jobs a second: how many claims a second does the database see?
2. The broker is down for an hour. What is lost?
3. What goes wrong if the lease is shorter than one step?
"""

# %% [markdown] tags=["answer"]
"""
1. 10,000, of which 9,800 lose.
2. Only promptness: jobs wait for the next sweep.
3. Living workers have their jobs taken over, so steps are repeated, and a job may never finish.
"""

# %% [markdown]
"""
**Challenge.** One job crashes every worker that touches it. Add a count of attempts, and set the job aside after three. Who should be told, and how?

Next: [08. Keyspace events](08_keyspace_events.ipynb).
"""

from lab.testing import Right, Wrong

CHOOSE_THEN_WRITE = """
    import datetime
    def take_over(db, worker, lease):
        with db.transaction():
            row = db.execute(
                "SELECT id::text, body, progress FROM jobs WHERE done IS false AND "
                "(now() - claimed_at > %s OR owner IS NULL) "
                "ORDER BY 1 LIMIT 1 FOR UPDATE SKIP LOCKED",
                [datetime.timedelta(seconds=lease)],
            ).fetchone()
            query = "UPDATE jobs SET owner = %s, claimed_at = now() WHERE id = %s"
            return row and db.execute(query, [worker, row[0]]) and list(row)
"""

ANSWERS = {
    "claim": [
        Right("""
            async def claim(db, job_id, worker):
                async with db.transaction():
                    query = "SELECT owner, body FROM jobs WHERE id = %s FOR UPDATE"
                    owner, body = await (await db.execute(query, [job_id])).fetchone()
                    if owner is None:
                        query = "UPDATE jobs SET (owner, claimed_at) = (%s, now()) WHERE id = %s"
                        await db.execute(query, [worker, job_id])
                        return body
        """),
        Wrong("returns the body of a free job", says="not the row", change={"row[0] if": "row if"}),
        Wrong(
            "records the claim, on that job alone",
            mistake="time not set",
            change={", claimed_at = now()": ""},
        ),
        Wrong(
            "records the claim, on that job alone",
            change={"id = %s AND": "%s::uuid IS NOT NULL AND"},
        ),
        Wrong(
            "leaves a job that has an owner",
            change={
                "id = %s AND owner IS NULL": "id IN (SELECT id FROM jobs WHERE id = %s FOR UPDATE SKIP LOCKED)"
            },
        ),
        Wrong(
            "has one winner in a race",
            says="when you looked",
            change={"AND owner IS NULL": "AND id IN (SELECT id FROM jobs WHERE owner IS NULL)"},
        ),
        Wrong(  # the lock is gone by the time of the write
            "has one winner in a race",
            says="just before you write",
            change={
                " AND owner IS NULL": "",
                "    row =": '    if db.execute("SELECT owner FROM jobs WHERE id = %s FOR UPDATE", [job_id]).fetchone()[0]:\n'
                "        return None\n    row =",
            },
        ),
        Wrong(
            "records the claim, on that job alone",
            says="database's",
            change={
                "def claim": "from datetime import datetime\ndef claim",
                "now()": "%s",
                "[worker,": "[worker, datetime.now(),",
            },
        ),
        Wrong(
            "has one winner in a race",
            mistake="no winner",
            change={
                "id = %s AND": "id IN (SELECT id FROM jobs WHERE id = %s FOR UPDATE SKIP LOCKED) AND"
            },
        ),
    ],
    "submit": [
        Right("""
            import json, redis
            async def submit(db, client, bodies):
                query = "INSERT INTO jobs SELECT gen_random_uuid(), jsonb_array_elements(%s) RETURNING id"
                pipe = client.pipeline()
                async for (job,) in await db.execute(query, [json.dumps(bodies)]):
                    pipe.publish("jobs", job.hex)
                try:
                    await pipe.execute()
                except redis.RedisError:
                    pass
        """),
        Wrong("stores a job for each body", change={"in bodies": "in bodies[:2]"}),
        Wrong("publishes each id on `jobs`", says="DataError", change={"str(job_id)": "job_id"}),
        Wrong(
            "publishes each id on `jobs`", says="UUID(", change={".fetchone()[0]": ".fetchone()"}
        ),
        Wrong(
            "commits before it publishes",
            says="until the commit",
            change={"    with contextlib.suppress(redis.RedisError):\n": ""},
        ),
        Wrong(
            "stores all or none",
            says="open a transaction",
            change={"with db.transaction():": "if True:"},
        ),
        Wrong(
            "lets a failed insert's exception out",
            says="returned as usual",
            change={
                "    with db.transaction():": "    ids = []\n    with contextlib.suppress(Exception), db.transaction():"
            },
        ),
        Wrong(
            "returns as usual if the broker is down",
            mistake="TimeoutError",
            says="submit the jobs again",
            change={"redis.RedisError": "redis.ConnectionError"},
        ),
        Wrong(
            "publishes each id on `jobs`",
            says="latest id",
            change={
                "for job_id in ids:": 'for (job_id,) in db.execute("SELECT id FROM jobs ORDER BY id DESC LIMIT %s", [len(ids)]):'
            },
        ),
        Wrong(
            "returns as usual if the broker is down",
            says="with an error",
            change={"redis.RedisError": "redis.ConnectionError, redis.TimeoutError"},
        ),
        Wrong(
            "stores a job for each body",
            change={"Jsonb(body)": "Jsonb({name: body[name] for name in body if body[name]})"},
        ),
    ],
    "take_over": [
        Right(CHOOSE_THEN_WRITE),
        Wrong("returns `(id, body, progress)`, or `None`", change={"fetchone()": "fetchall()"}),
        Wrong(
            "takes a job with no owner, or whose lease has run out",
            change={"[worker, lease]": "[worker, 60]"},
        ),
        Wrong("leaves a job whose lease still runs", change={"now() - make": "now() + make"}),
        Wrong("leaves a job that is done", change={"NOT done AND (": "(NOT done AND "}),
        Wrong(
            "records the claim, on that job alone",
            says="Sweepers go by",
            change={", claimed_at = now()": ""},
        ),
        Wrong("takes the oldest by `id`", change={"ORDER BY id ": ""}),
        Wrong("never waits for a rival", says="SKIP LOCKED", change={" SKIP LOCKED": ""}),
        Wrong(
            "never shares a job with a rival",
            mistake="claimed twice",
            change={
                "UPDATE jobs SET owner = %s, claimed_at = now()": "SELECT id, body, progress FROM jobs",
                "RETURNING id, body, progress": "",
                "return db.execute(query, [worker, lease]).fetchone()": "job = db.execute(query, [lease]).fetchone()\n"
                '    write = "UPDATE jobs SET owner = %s, claimed_at = now() WHERE id = %s"\n'
                "    return job and db.execute(write, [worker, job[0]]) and job",
            },
        ),
        Wrong(
            "leaves a job whose lease still runs",
            change={"[worker, lease]": "[worker, int(lease)]"},
        ),
        Wrong(
            "takes a job with no owner, or whose lease has run out",
            says="last of 9 tins",
            change={"NOT done": "NOT done AND progress < (body ->> 'tins')::int"},
        ),
        Wrong(
            "never shares a job with a rival",
            mistake="locked too much",
            source=CHOOSE_THEN_WRITE,
            change={" LIMIT 1": ""},
        ),
    ],
}

from lab.testing import Right, Wrong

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
        Wrong(
            "claims a job once",
            mistake="claimed twice",
            says="when you looked",
            change={
                " AND owner IS NULL": "",
                "    row =": '    if db.execute("SELECT owner FROM jobs WHERE id = %s", [job_id]).fetchone()[0]:\n'
                "        return None\n    row =",
            },
        ),
        Wrong(
            "claims a job once",
            mistake="not recorded",
            says="`claimed_at`",
            change={", claimed_at = now()": ""},
        ),
    ],
    "submit": [
        Right("""
            import json, redis
            def submit(db, client, bodies):
                query = "INSERT INTO jobs (body) SELECT jsonb_array_elements(%s) RETURNING id::text"
                pipe = client.pipeline()
                for (job,) in db.execute(query, [json.dumps(bodies)]):
                    pipe.publish("jobs", job)
                try:
                    pipe.execute()
                except redis.ConnectionError:
                    pass
        """),
        Wrong(
            "commits, then announces",
            mistake="announced too soon",
            says="until the commit",
            change={"    with contextlib.suppress(redis.RedisError):\n": ""},
        ),
        Wrong(
            "commits, then announces",
            mistake="ConnectionError",
            says="submit them again",
            change={"suppress(redis.RedisError)": "suppress()"},
        ),
        Wrong(
            "commits, then announces",
            mistake="half a batch",
            says="open a transaction",
            change={"with db.transaction():": "if True:"},
        ),
    ],
    "take_over": [
        Right("""
            import datetime
            def take_over(db, worker, lease):
                with db.transaction():
                    row = db.execute(
                        "SELECT id, body, progress FROM jobs WHERE done IS false AND "
                        "coalesce(now() - claimed_at > %s, true) "
                        "ORDER BY 1 LIMIT 1 FOR UPDATE SKIP LOCKED",
                        [datetime.timedelta(seconds=lease)],
                    ).fetchone()
                    query = "UPDATE jobs SET owner = %s, claimed_at = now() WHERE id = %s"
                    return row and db.execute(query, [worker, row[0]]) and row
        """),
        Wrong(
            "takes the oldest free job",
            mistake="timed out",
            says="SKIP LOCKED",
            change={" FOR UPDATE SKIP LOCKED": ""},
        ),
        Wrong(
            "takes the oldest free job",
            mistake="wrong job",
            says="Return one row",
            change={"fetchone()": "fetchall()"},
        ),
        Wrong(
            "takes the oldest free job",
            mistake="redid a job",
            says="`done` already",
            change={"NOT done AND ": ""},
        ),
        Wrong(
            "takes the oldest free job",
            mistake="lease not renewed",
            says="next sweeper",
            change={", claimed_at = now()": ""},
        ),
    ],
}

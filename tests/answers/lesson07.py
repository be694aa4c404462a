from answers import Right, Wrong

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
            "claimed twice",
            "when you looked",
            " AND owner IS NULL",
            "",
            "    row =",
            '    if db.execute("SELECT owner FROM jobs WHERE id = %s", [job_id]).fetchone()[0]:\n'
            "        return None\n    row =",
        ),
        Wrong("not recorded", "`claimed_at`", ", claimed_at = now()", ""),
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
            "announced too soon",
            "until the commit",
            "    with contextlib.suppress(redis.RedisError):\n",
            "",
        ),
        Wrong("ConnectionError", "submit them again", "suppress(redis.RedisError)", "suppress()"),
        Wrong("half a batch", "open a transaction", "with db.transaction():", "if True:"),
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
        Wrong("timed out", "SKIP LOCKED", " FOR UPDATE SKIP LOCKED", ""),
        Wrong("wrong job", "Return one row", "fetchone()", "fetchall()"),
        Wrong("redid a job", "`done` already", "NOT done AND ", ""),
        Wrong("lease not renewed", "next sweeper", ", claimed_at = now()", ""),
    ],
}

from support import define

import lab
from lab.probes import bucket


def test_the_timeline_counts_each_kind_of_mark():
    picture = lab.show.timeline("abcd", {"one": "abbbd", "$two_$": ""}, {2: "cut"})
    assert picture.counts["one"] == {
        "sent": 4,
        "received": 3,
        "lost": 1,
        "duplicated": 2,
        "stale": 0,
    }
    assert picture.counts["$two_$"]["lost"] == 4 and picture.png.startswith(b"\x89PNG")


def test_a_failed_check_shows_the_learners_own_timeline():
    source = """
        def drain(pubsub, handle, capacity):
            for message in pubsub.listen():
                if message["type"] == "message":
                    handle(message["data"])
    """
    verdict = lab.check(define(source, "drain"))
    assert "the server cut you off" in verdict.message and "1 received" in verdict.message
    assert verdict.timeline.faults == {1: "handler stuck"} and "<img" in verdict.page()


def test_the_bucket_is_capped_whatever_it_is_asked_and_stops_when_replaced():
    first = lab.show.bucket(publish=10**9, read=0)
    assert first.dropped and first.peak <= bucket.HARD
    with lab.server(name="bucket"):
        first.run()
        assert "run again" in first.outcome


def test_an_explorer_runs_its_function_again_and_keeps_text_as_text():
    explorer = lab.show.explore(lambda size=1: lab.show.bars({"<b>": {"a": size}}), size=[1, 2])
    controls, page = explorer.widget.children
    controls.children[0].value = 2
    assert "&lt;b&gt;: a 2" in page.value

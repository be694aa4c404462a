import pytest

import lab
from lab.instruments import bucket, polling
from lab.testing.answers import define
from lab.views.polling import INTERVALS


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
                    if message["channel"] == b"shutdown":
                        return 0
                    handle(message["data"])
    """
    verdict = lab.check(define(source, "drain"))
    assert "must never wait" in verdict.message and "1 received" in verdict.message
    assert verdict.timeline.faults == {1: "handler stuck"} and "<img" in verdict.page()


def test_the_bucket_names_the_hard_limit_and_stops_when_replaced():
    first = lab.show.bucket(publish=bucket.FASTEST, read=0)
    assert first.dropped and first.peak <= bucket.HARD and "hard limit" in first.outcome
    with lab.server(name="bucket"):
        first.run()
        assert "run again" in first.outcome


def test_the_bucket_names_the_soft_limit():
    class Easing(bucket.Bucket):
        """The publisher stops as soon as the buffer is over the soft limit."""

        publish = property(lambda self: 8 * (self.peak < 1.5 * bucket.SOFT), lambda *_: None)

    with lab.server(backend="process", name="bucket", config=bucket.LIMITS) as server:
        easing = Easing(server, 8, 0)
        easing.run()
    assert easing.dropped and "soft limit" in easing.outcome


@pytest.mark.parametrize("speed", [40, -1, float("nan"), "fast", None])
def test_the_bucket_refuses_a_speed_that_it_would_not_keep(speed):
    with pytest.raises(lab.LabError, match="publish= is from 0 to 16"):
        lab.show.bucket(publish=speed, read=4)
    with pytest.raises(lab.LabError, match="read= is from 0 to 16"):
        lab.show.bucket(publish=4, read=speed)


@pytest.mark.parametrize("interval", INTERVALS)
def test_orders_wait_half_an_interval_on_average(interval):
    waits = [-moment % interval for moment in polling._MOMENTS]
    assert sum(waits) / len(waits) == pytest.approx(interval / 2)


def test_the_polling_slider_measures_every_bar_again():
    with lab.server(name="race") as server:
        race = lab.show.polling(server)
        before = [race.push, *race.polls]
        race.widget.children[0].children[0].value = 1.0
    assert [each.interval for each in race.polls] == [0.01, 0.1, 0.5, 1.0]
    assert not any(each is old for each in (race.push, *race.polls) for old in before)


def test_wiring_counts_in_the_singular():
    assert repr(lab.show.wiring("a")) == "1 service: 0 direct links, or 1 to a broker."
    assert repr(lab.show.wiring("$a_$", "b" * 500)).startswith("2 services: 1 direct link,")


def test_deliveries_counts_every_copy_and_says_what_it_leaves_out():
    with lab.server(name="deliveries") as server, server.client() as client:
        pane = lab.watch(server, patterns="*")
        for number in range(1002):
            client.publish(f"news:{number % 21}", "")
        assert repr(lab.show.deliveries(desk=pane)) == (
            "Copies received: desk 1002. 1 more path not drawn. "
            "2 earlier messages counted, but not traced."
        )


def test_the_bus_is_extended_only_where_a_line_means_something():
    with lab.cluster(3, name="bus") as cluster:
        three = lab.show.bus(cluster, "")
    with lab.cluster(4, name="bus") as cluster:
        four = lab.show.bus(cluster, "news")
        cluster.kill(cluster["D"])
        with pytest.raises(lab.LabError, match="Node D is down"):
            lab.show.bus(cluster, "news")
    assert "PUBLISH 29, SPUBLISH 0" in repr(lab.show.bus_growth(four, three, nodes=30))
    with pytest.raises(lab.LabError, match="different primaries="):
        lab.show.bus_growth(three, three, nodes=30)
    with pytest.raises(lab.LabError, match="from 3 to 16,384 nodes"):
        lab.show.bus_growth(three, four, nodes=0)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: lab.show.wiring(), "from 1 to 20 services, not 0"),
        (lambda: lab.show.wiring(*"x" * 500), "not 500"),
        (lambda: lab.show.wiring("a", ""), "Give each service a name"),
        (lambda: lab.show.wiring(["a", "b"]), "Give each service a name"),
        (lambda: lab.show.polling("server"), "not str"),
        (lambda: lab.show.networks(None, "owner"), "takes the engine"),
        (lambda: lab.show.deliveries(), "takes panes"),
        (lambda: lab.show.deliveries(pager=3), "takes panes"),
        (lambda: lab.show.pattern_playground("a*", "abc"), "a list of them"),
        (lambda: lab.show.pattern_playground("a*", [1]), "a list of them"),
        (lambda: lab.show.pattern_playground(None, []), "a list of them"),
        (lambda: lab.show.frames(), "takes replies"),
        (lambda: lab.show.frames(reply=b"+OK"), "takes replies"),
        (lambda: lab.show.slots(None, "a"), "not NoneType"),
        (lambda: lab.show.bus(None, "a"), "one channel's name"),
        (lambda: lab.show.bus_growth(5, 9, nodes=30), "two results"),
    ],
)
def test_what_cannot_be_drawn_gets_a_sentence(draw, cause):
    with pytest.raises(lab.LabError, match=cause):
        draw()


def test_an_explorer_runs_its_function_again_and_keeps_text_as_text():
    explorer = lab.show.explore(lambda size=1: lab.show.bars({"<b>": {"a": size}}), size=[1, 2])
    controls, page = explorer.widget.children
    controls.children[0].value = 2
    assert "&lt;b&gt;: a 2" in page.value


def test_an_error_with_no_message_is_shown_by_its_kind():
    assert "old: ✘ TimeoutError()" in repr(lab.show.outcomes("Logins", {"old": TimeoutError()}))

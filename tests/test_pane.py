import pytest

import lab
from lab.instruments import tail


def test_hears_channels_patterns_and_shard_channels(server, r):
    pane = lab.watch(server, "a", patterns="b*", shard_channels="c")
    assert [r.publish("a", 1), r.publish("bee", 2), r.spublish("c", 3)] == [1, 1, 1]
    pane.wait_for(3)
    heard = [(message.channel, message.data) for message in pane.messages]
    assert heard == [(b"a", b"1"), (b"bee", b"2"), (b"c", b"3")]


def test_counts_a_flood_exactly_and_says_what_it_leaves_out(server, r):
    pane = lab.watch(server, "flood")
    r.eval("for n = 1, 50000 do redis.call('PUBLISH', 'flood', n) end", 0)
    pane.catch_up()
    assert (pane.received, pane.disconnects) == (50_000, 0)
    assert [int(m.data) for m in pane.messages] == list(range(50_001 - tail.MAX_ITEMS, 50_001))
    assert "49,990 earlier rows not shown" in repr(pane)


def test_keeps_huge_payloads_in_bounded_memory(server, r):
    pane = lab.watch(server, "big")
    for count in range(1, 9):
        r.publish("big", b"x" * 4_000_000)
        pane.wait_for(count)
    assert 0 < sum(len(message.data) for message in pane.messages) <= tail.MAX_BYTES
    page = pane.static()["text/html"]
    assert "4,000,000 bytes in all" in page and len(page) < 10_000


def test_payloads_and_names_stay_text(server, r):
    pane = lab.watch(server, "<i>", patterns="*")
    r.publish("<i>", b"<script>alert(1)</script>\xff\x1b[2J")
    pane.wait_for(2)
    page = pane.widget.value
    assert "<script>" not in page and "<i>" not in page
    assert r"&lt;/script&gt;\xff\x1b[2J" in page


def test_shows_a_disconnect_and_carries_on(server, r):
    pane = lab.watch(server, "news")
    r.client_kill_filter(_type="pubsub")
    lab.wait_until(lambda: r.publish("news", "back"))
    pane.wait_for(1)
    assert pane.disconnects == 1
    assert "Disconnected after 0 messages" in repr(pane)


def test_running_a_cell_again_adds_no_subscriber(server, r):
    for _ in range(20):
        lab.watch(server, "news")
        assert r.publish("news", "") == 1


@pytest.mark.parametrize(("channels", "cause"), [((), "Nothing to watch"), ((7,), "str or bytes")])
def test_bad_channels_are_explained(server, channels, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.watch(server, *channels)

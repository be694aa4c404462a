import hiredis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.resp.frames import MAX_BYTES, MAX_DEPTH, FrameReader, ProtocolError, encode

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def bulk(data):
    return b"$%d\r\n%s\r\n" % (len(data), data)


def aggregate(kind, items, count=None):
    return kind + b"%d\r\n" % (len(items) if count is None else count) + b"".join(items)


line = st.binary(max_size=12).map(lambda data: data.translate(None, b"\r\n"))
strings = (st.binary(max_size=20) | st.sampled_from([b"\r\n", b"$1\r\n", b""])).map(bulk)
scalars = st.one_of(
    strings,
    line.map(lambda text: b"+%s\r\n" % text),
    st.integers(-(2**63), 2**63 - 1).map(lambda number: b":%d\r\n" % number),
    st.floats(-1e300, 1e300, allow_subnormal=False).map(lambda number: b",%r\r\n" % number),
    st.binary(max_size=9).map(lambda text: b"=" + bulk(b"txt:" + text)[1:]),
    st.sampled_from([b"_\r\n", b"$-1\r\n", b"*-1\r\n", b"#t\r\n", b"#f\r\n"]),
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda items: aggregate(b"*", items))
        | st.dictionaries(strings, inner, max_size=3).map(
            lambda pairs: aggregate(b"%", [k + v for k, v in pairs.items()])
        )
    ),
    max_leaves=10,
)
frames = values | st.lists(values, min_size=1, max_size=3).map(lambda x: aggregate(b">", x))


@seeded
@given(st.lists(frames, min_size=1, max_size=3))
def test_agrees_with_hiredis_wherever_the_stream_is_split(sent):
    stream, reference = b"".join(sent), hiredis.Reader(notEnoughData=...)
    reference.feed(stream)
    expected = list(iter(reference.gets, ...))
    cuts = [[stream[:at], stream[at:]] for at in range(len(stream) + 1)]
    for pieces in [*cuts, [bytes([byte]) for byte in stream]]:
        reader = FrameReader()
        read = [frame for piece in pieces for frame in reader.feed(piece)]
        assert [frame.value for frame in read] == expected
        assert [frame.raw for frame in read] == sent
        assert [frame.raw for frame in reader.feed(b":1\r\n")] == [
            b":1\r\n"
        ]  # nothing was left over


@seeded
@given(frames, st.data())
def test_a_damaged_frame_is_refused_or_read_without_inventing_bytes(frame, data):
    at = data.draw(st.integers(0, len(frame) - 1))
    damaged = frame[:at] + data.draw(st.binary(max_size=2)) + frame[at + 1 :]
    reader = FrameReader()
    try:
        read = list(reader.feed(damaged))
    except ProtocolError:
        return
    assert b"".join(each.raw for each in read) + reader._buffer == damaged


@seeded
@given(st.lists(st.binary(max_size=20), min_size=1, max_size=5))
def test_commands_are_encoded_as_hiredis_encodes_them(parts):
    assert encode(*parts) == hiredis.pack_command(tuple(parts))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"$%d\r\n" % MAX_BYTES, "larger than the limit"),
        (b"*%d\r\n" % MAX_BYTES, "larger than the limit"),
        (b"*1\r\n" * (MAX_DEPTH + 1), "nested more than"),
        (b"$1\r\nab\r\n", "runs past"),
        (b":1_0\r\n", "cannot follow"),
        (b"hello\r\n", "No RESP frame starts"),
    ],
)
def test_refusals_name_their_cause(data, reason):
    with pytest.raises(ProtocolError, match=reason):
        list(FrameReader().feed(data))


def test_a_line_with_no_end_is_refused_at_the_limit():
    with pytest.raises(ProtocolError, match="limit of 100 bytes"):
        list(FrameReader(max_bytes=100).feed(b"+" + b"a" * 100))


def test_the_deepest_frame_allowed_is_read():
    (frame,) = FrameReader().feed(raw := b"*1\r\n" * MAX_DEPTH + b"-ERR no\r\n")
    assert frame.raw == raw

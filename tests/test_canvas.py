"""What the pictures look like, judged by their pixels."""

import io
import random
from collections import Counter

import pytest
from PIL import Image, ImageChops, ImageColor

from lab import show
from lab.instruments.timeline import Timeline
from lab.views import canvas
from lab.views.markup import AMBER, BLUE, GREEN, RED

LONG = "Wide Wämé → Ωμέγα × Привет " * 40
ODD = "\0\n\t\ud800 注文 🙂"


def image(picture):
    return Image.open(io.BytesIO(picture.png)).convert("RGB")


def extent(pixels, colour):
    """The box round every pixel of exactly this colour."""
    red, green, blue = (
        band.point(lambda level, wanted=wanted: 255 * (level == wanted))
        for band, wanted in zip(pixels.split(), ImageColor.getrgb(colour), strict=True)
    )
    return ImageChops.darker(red, ImageChops.darker(green, blue)).getbbox()


@pytest.mark.parametrize(("copies", "colour"), [(0, RED), (2, AMBER)])
def test_one_odd_message_in_100_000_shows_in_its_place(copies, colour):
    got = [*range(25_000), *[25_000] * copies, *range(25_001, 100_000)]
    pixels = image(show.timeline(range(100_000), {"a": got}))
    pixels = pixels.crop((0, 50, *pixels.size))  # below the legend
    (start, _, end, _), (left, _, right, _) = extent(pixels, GREEN), extent(pixels, colour)
    assert 8 <= right - left <= 20
    assert ((left + right) / 2 - start) / (end - start) == pytest.approx(0.25, abs=0.01)


def test_a_bar_is_as_long_as_its_value_and_the_least_still_shows():
    pixels = image(show.bars({"t": {"a": 1000, "b": 250, "c": 0.001}}))
    _, top, _, bottom = extent(pixels, BLUE)
    rows = (
        pixels.crop((0, y, pixels.width, y + 1)) for y in (top, (top + bottom) // 2, bottom - 1)
    )
    whole, quarter, least = (box[2] - box[0] for box in (extent(row, BLUE) for row in rows))
    assert quarter == pytest.approx(whole / 4, abs=2) and 0 < least < 4


@pytest.mark.parametrize("name", [LONG, ODD, "a"], ids=["long", "odd", "short"])
def test_no_words_overlap_or_leave_the_picture(monkeypatch, name):
    boxes, text = [], canvas.Canvas.text

    def note(self, x, y, words, font=canvas.SMALL, align="l"):
        width, height = font.width(words), font.size * (words.count("\n") + 1)
        left = x - width * "lmr".index(align) / 2
        boxes.extend([(left, y - height / 2, left + width, y + height / 2)] * bool(words))
        text(self, x, y, words, font, align)

    monkeypatch.setattr(canvas.Canvas, "text", note)
    names = [f"{n}{name}" for n in range(20)]
    faults = dict.fromkeys([0, 1, 2, 500, 900, 999, 1000], name)
    for draw in (
        lambda: show.timeline(range(1000), dict.fromkeys(names[:3], [1, 1, 2, "x"]), faults),
        lambda: show.bars(dict.fromkeys(names[:4], {name: -9e11, "b": 9e11, "c": 0})),
        *(lambda count=count: show.wiring(*names[:count]) for count in (1, 4, 19, 20)),
    ):
        boxes.clear()
        height = image(draw()).height / 2
        for number, (left, top, right, bottom) in enumerate(boxes):
            assert 0 <= left < right <= canvas.WIDTH and 0 <= top < bottom <= height
            for other in boxes[:number]:
                assert (
                    right <= other[0] or other[2] <= left or bottom <= other[1] or other[3] <= top
                )


@pytest.mark.parametrize("font", [canvas.PLAIN, canvas.BOLD])
def test_the_fonts_have_the_characters_that_people_use(font):
    missing = bytes(font.face.getmask("\U0010ffff"))
    assert [it for it in "éñßłğ→←×µ…–ΩλЖяї✔✖●◆■▼" if bytes(font.face.getmask(it)) == missing] == []


def test_a_timeline_agrees_with_counting_one_message_at_a_time():
    dice = random.Random(1)
    for _ in range(300):
        sent, stale = dice.sample(range(12), 8), dice.sample(range(12), dice.randrange(3))
        got = dice.choices(range(12), k=dice.randrange(12))
        timeline = Timeline(sent, {"a": got}, stale={"a": stale})
        names = "lost", "received", "duplicated"
        marks = ["stale" if it in stale else names[min(got.count(it), 2)] for it in sent]
        seen = Counter(marks)
        assert timeline.marks("a") == marks
        assert next(timeline.results("a")).strays == sum(it not in sent for it in got)
        assert timeline.counts("a") == {
            "sent": 8,
            "received": seen["received"] + seen["duplicated"],
            "lost": seen["lost"],
            "duplicated": sum(max(0, got.count(it) - 1) for it in sent),
            "stale": seen["stale"],
        }


@pytest.mark.parametrize(
    "names",
    [
        ("注文処理数", "在庫確認数"),
        ("注文処理サービス一", "注文処理サービス二"),
        ("shop:" * 30 + "1", "shop:" * 30 + "2"),
    ],
)
def test_names_that_cannot_be_drawn_in_full_are_still_told_apart(names):
    assert len({show.timeline([1], {name: [1]}).png for name in names}) == 2
    assert len({show.bars({"Lost": {name: 1}}).png for name in names}) == 2
    assert len({show.bars({name: {"a": 1}}).png for name in names}) == 2


def test_only_a_letter_that_the_font_lacks_is_drawn_as_an_escape():
    assert canvas.SMALL.legible("Ωμέγα ✔ 注文") == r"Ωμέγα ✔ \u6ce8\u6587"

"""A white sheet to draw on, which reads the same in a dark theme.

Places and sizes are in the page's pixels, from the top left. The image has twice as many each way,
for sharp screens. Pillow draws hard edges, so a shape is drawn larger still, and then reduced.
Pillow is imported only when something is drawn.
"""

import functools
import io
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lab.views.markup import AMBER, BLUE, GREEN, GREY, RED

if TYPE_CHECKING:
    from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]

WIDTH = 768
INK, FAINT, WHITE = "#111111", "#dddddd", "#ffffff"
_SCALE, _FINER = 2, 3
_LEADING = 1.2


class Font:
    """DejaVu Sans. It comes with the course, so a picture is the same on every machine."""

    def __init__(self, size: float, bold: bool = False) -> None:
        self.size, self.bold, self.line = size, bold, size * _LEADING

    @property
    def face(self) -> "ImageFont.FreeTypeFont":
        return _face(self.size, self.bold)

    def width(self, *texts: str) -> float:
        """Of the widest line in any of them."""
        lines = (line for text in texts for line in self.legible(text).split("\n"))
        return max(map(self.face.getlength, lines), default=0) / _SCALE

    def fit(self, text: str, room: float) -> str:
        """As one line. If that is wider than `room` its middle goes, since names differ at the ends."""
        line = " ".join(text.split())
        kept = min(len(line), int(room))
        while True:
            shown = (
                line
                if kept == len(line)
                else f"{line[: kept // 2]}…{line[len(line) - (kept + 1) // 2 :]}"
            )
            if kept <= 0 or (width := self.width(shown)) <= room:
                return shown
            kept = min(kept - 1, int(kept * room / width))

    def legible(self, text: str) -> str:
        return text if text.isascii() else "".join(_legible(letter, self.bold) for letter in text)


SMALL, PLAIN, BOLD = Font(11), Font(12), Font(13.5, bold=True)


@functools.cache
def _face(size: float, bold: bool) -> "ImageFont.FreeTypeFont":
    from PIL import ImageFont

    file = Path(__file__).with_name("fonts") / f"DejaVuSans{'-Bold' * bold}.ttf"
    return ImageFont.truetype(file, size * _SCALE, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(4096)
def _legible(letter: str, bold: bool) -> str:
    """The font has one box for all that it lacks, so two names in Chinese would look the same."""
    if letter.isascii():
        return letter
    drawn, lacking = (bytes(_face(12, bold).getmask(each)) for each in (letter, "\uffff"))
    return ascii(letter)[1:-1] if drawn == lacking else letter


def box_size(text: str, font: Font = PLAIN) -> Point:
    return font.width(text) + 12, font.line * (text.count("\n") + 1) + 8


class Canvas:
    def __init__(self, height: float) -> None:
        from PIL import Image, ImageDraw

        self._image = Image.new("RGB", _pixel(WIDTH, height), WHITE)
        self._pen = ImageDraw.Draw(self._image)

    def text(self, x: float, y: float, text: str, font: Font = SMALL, align: str = "l") -> None:
        """Its middle is at `y`, and `x` is its left, middle or right: "l", "m" or "r"."""
        lines = font.legible(text).split("\n")
        for number, line in enumerate(lines):
            place = _pixel(x, y + (number - (len(lines) - 1) / 2) * font.line)
            self._pen.text(place, line, INK, font.face, anchor=f"{align}m")

    def upright_text(self, x: float, y: float, text: str) -> None:
        """Centred there, and read from the bottom up."""
        self._stamp(_lettering(text, PLAIN.size).rotate(90, expand=True), x, y, INK)

    def rectangle(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        self._image.paste(colour, (*_pixel(left, top), *_pixel(right, bottom)))

    def rule(self, start: Point, end: Point, colour: str = INK, dashed: bool = False) -> None:
        """A thin line, rightwards or straight down."""
        for (left, top), (right, bottom) in dashes(start, end, 5, 3) if dashed else [(start, end)]:
            self.rectangle(left - 0.5, top - 0.5, right + 0.5, bottom + 0.5, colour)

    def lines(self, paths: Iterable[Sequence[Point]], colour: str, width: float = 1.5) -> None:
        def draw(pen: "ImageDraw.ImageDraw", path: list[Point], zoom: int) -> None:
            pen.line(path, 255, round(width * zoom), joint="curve")

        self._smooth(list(paths), colour, draw, margin=width)

    def polygon(self, corners: Sequence[Point], colour: str) -> None:
        self._smooth([corners], colour, lambda pen, path, _: pen.polygon(path, 255))

    def box(self, x: float, y: float, text: str, colour: str, font: Font = PLAIN) -> None:
        """Text in a frame, centred there."""

        def fill(inset: float, colour: str) -> None:
            across, down = (size / 2 - inset for size in box_size(text, font))
            self._smooth(
                [[(x - across, y - down), (x + across, y + down)]],
                colour,
                lambda pen, path, zoom: pen.rounded_rectangle(path, (5 - inset) * zoom, 255),
            )

        fill(0, colour)
        fill(2, WHITE)
        self.text(x, y, text, font, "m")

    def marks(self, xs: Iterable[float], y: float, sign: str, colour: str, size: float) -> None:
        """The character `sign`, centred on each of `xs`. Marks that crowd together become a band."""
        stamp, runs = _lettering(sign, size), list[list[float]]()
        for x in sorted(xs):
            if runs and x - runs[-1][1] < size / 4:
                runs[-1][1] = x
            else:
                runs.append([x, x])
        half = stamp.height / _SCALE / 2
        for first, last in runs:
            self._stamp(stamp, first, y, colour)
            if last > first:
                self.rectangle(first, y - half, last, y + half, colour)
                self._stamp(stamp, last, y, colour)

    def png(self) -> bytes:
        from PIL import Image

        file = io.BytesIO()
        file.name = "picture.png"  # given a format instead, Pillow would load four more
        self._image.quantize(palette=_palette(), dither=Image.Dither.NONE).save(file)
        return file.getvalue()

    def _stamp(self, mask: "Image.Image", x: float, y: float, colour: str) -> None:
        corner = round(x * _SCALE - mask.width / 2), round(y * _SCALE - mask.height / 2)
        self._pen.bitmap(corner, mask, colour)

    def _smooth(
        self,
        paths: Sequence[Sequence[Point]],
        colour: str,
        draw: Callable[["ImageDraw.ImageDraw", list[Point], int], None],
        margin: float = 1,
    ) -> None:
        from PIL import Image, ImageDraw

        if not paths:
            return
        xs, ys = zip(*itertools.chain(*paths), strict=True)
        left, top, zoom = int(min(xs) - margin), int(min(ys) - margin), _SCALE * _FINER
        size = math.ceil(max(xs) + margin - left) * zoom, math.ceil(max(ys) + margin - top) * zoom
        pen = ImageDraw.Draw(mask := Image.new("L", size))
        for path in paths:
            draw(pen, [(round((x - left) * zoom), round((y - top) * zoom)) for x, y in path], zoom)
        self._pen.bitmap(_pixel(left, top), mask.reduce(_FINER), colour)


def dashes(start: Point, end: Point, on: float, off: float) -> Iterator[tuple[Point, Point]]:
    length = math.dist(start, end)
    for number in range(math.ceil(length / (on + off))):
        gone = number * (on + off)
        yield between(start, end, gone / length), between(start, end, min(1, (gone + on) / length))


def between(start: Point, end: Point, share: float) -> Point:
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def tint(colour: str, strength: float) -> str:
    """The colour mixed with white."""
    return "#" + bytes(round(255 - (255 - n) * strength) for n in bytes.fromhex(colour[1:])).hex()


def _pixel(x: float, y: float) -> tuple[int, int]:
    return round(x * _SCALE), round(y * _SCALE)


@functools.cache
def _lettering(text: str, size: float) -> "Image.Image":
    """The text as a mask, with no margin."""
    from PIL import Image, ImageDraw

    face = _face(size, False)
    mask = Image.new("L", _pixel(size * (len(text) + 1), size * 2))
    ImageDraw.Draw(mask).text((size, 0), text, 255, face)
    return mask.crop(mask.getbbox())


@functools.cache
def _palette() -> "Image.Image":
    """Our colours, and their steps to white for smooth edges. It makes a PNG far smaller."""
    from PIL import Image

    steps = [
        tint(colour, step / count)
        for colour, count in ((INK, 16), (GREEN, 8), (RED, 8), (AMBER, 8), (BLUE, 8))
        for step in range(1, count + 1)
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette(bytes.fromhex("".join([WHITE, FAINT, GREY, *steps]).replace("#", "")))
    return palette

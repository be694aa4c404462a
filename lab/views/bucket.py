"""The subscriber's buffer as a live chart, with a slider for each speed."""

import threading
from typing import Any

from lab.instruments.bucket import FASTEST, HARD, MB, SOFT, SOFT_SECONDS, Bucket
from lab.views.axes import FOOT, Axes
from lab.views.base import LiveView, control_row, keep_painted
from lab.views.canvas import BOLD, WIDTH, Canvas, tint
from lab.views.markup import AMBER, BLUE, RED
from lab.views.picture import Picture
from lab.waiting import in_background


class BucketView(Bucket, LiveView):
    def __repr__(self) -> str:
        return f"omem peaked at {self.peak / MB:.1f} MiB. {self.outcome}"

    def static(self) -> dict[str, Any]:
        return self._draw().static()

    def make_widget(self) -> Any:
        import ipywidgets

        sliders = [
            ipywidgets.FloatSlider(
                getattr(self, name), max=FASTEST, step=0.5, description=name, readout_format=".1f"
            )
            for name in ("publish", "read")
        ]
        for slider in sliders:
            slider.observe(lambda c: setattr(self, c.owner.description, c.new), "value")
        button, image = ipywidgets.Button(description="Run again"), ipywidgets.HTML()
        busy = threading.Lock()

        def run() -> None:
            try:
                self.run()
            finally:
                busy.release()

        def paint() -> None:
            button.disabled = self.server.stopped
            image.value = self._draw().page()

        button.on_click(lambda _: busy.acquire(blocking=False) and in_background("bucket", run))
        self.changed.clear()
        keep_painted(paint, self.changed, lambda: self.server.stopped)
        controls = [*sliders, ipywidgets.Label("MiB/s"), button]
        return ipywidgets.VBox([control_row(*controls), image])

    def _draw(self) -> Picture:
        samples = list(self.samples) or [(0.0, 0)]
        canvas, end = Canvas(228 + FOOT), max(2.0, samples[-1][0] * 1.15)
        axes = Axes(canvas, 44, 26, WIDTH - 16, 228, across=(0, end), up=(0, HARD / MB * 1.15))
        curve = [axes.at(when, omem / MB) for when, omem in samples]
        floor = [(curve[-1][0], axes.bottom), (curve[0][0], axes.bottom)]
        canvas.polygon(curve + floor, tint(BLUE, 0.25))
        canvas.lines([curve], BLUE, 2)
        limits = (HARD, RED, "hard limit"), (SOFT, AMBER, f"soft limit, for {SOFT_SECONDS} s")
        for limit, colour, name in limits:
            canvas.rule(axes.at(0, limit / MB), axes.at(end, limit / MB), colour, dashed=True)
            canvas.text(axes.left + 8, axes.y(limit / MB) - 9, name)
        if self.dropped:
            canvas.marks([curve[-1][0]], curve[-1][1], "✖", RED, 24)
        title = BOLD.fit(self.outcome or "Running: move the sliders", WIDTH - axes.left)
        canvas.text(axes.left, 12, title, BOLD)
        canvas.upright_text(11, (axes.top + axes.bottom) / 2, "omem, in MiB")
        axes.left_scale()
        speeds = " (the run ended with publish at {:g}, and read at {:g})".format(*self.ended_at)
        axes.bottom_scale("seconds" + speeds * bool(self.outcome))
        return Picture(canvas, repr(self))

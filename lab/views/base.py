"""What every view shares: a static form for stored notebooks, and a widget for live ones."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lab.errors import LabError
from lab.views.markup import columns
from lab.waiting import in_background

WIDGET = "application/vnd.jupyter.widget-view+json"
REPAINT_EVERY = 0.1
REPAINTS_AT_ONCE = 4
STILL_EVERY = 0.5


class View:
    """Shows as its `repr` in a terminal, and as `static()` in a notebook."""

    def static(self) -> dict[str, Any]:
        raise NotImplementedError

    def page(self) -> str:
        """The static form as HTML, to go inside another view."""
        return str(self.static()["text/html"])

    def plain(self) -> str:
        return repr(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/plain": self.plain(), **self.static()}


class Html(View):
    def __init__(self, text: str, page: str) -> None:
        self._text, self._page = text, page

    def __repr__(self) -> str:
        return self._text

    def static(self) -> dict[str, Any]:
        return {"text/html": self._page}


class LiveView(View):
    """Shows as a widget while a kernel is there to run it."""

    _displayed = False

    def make_widget(self) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def widget(self) -> Any:
        return self.make_widget()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        bundle = super()._repr_mimebundle_()
        if not self._displayed:
            self._displayed = True
            _send_stills(self.widget, super()._repr_mimebundle_)
        return {**bundle, WIDGET: view}


class SideBySide(LiveView):
    def __init__(self, views: Sequence[LiveView]) -> None:
        self._views = views

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._views))

    def static(self) -> dict[str, Any]:
        return {"text/html": columns(view.page() for view in self._views)}

    def make_widget(self) -> Any:
        import ipywidgets

        return ipywidgets.GridBox(
            [view.widget for view in self._views],
            layout={
                "grid_template_columns": "repeat(auto-fit, minmax(300px, 1fr))",
                "grid_gap": "8px",
            },
        )


def stack(views: Sequence[LiveView]) -> Any:
    """A widget that holds these, one above another."""
    import ipywidgets

    return ipywidgets.VBox([view.widget for view in views])


def control_row(*controls: Any) -> Any:
    """ipywidgets' controls in a row, made fit for a keyboard and a screen reader."""
    import ipywidgets

    from lab.views.remote import Labels

    return ipywidgets.HBox([*controls, Labels()], layout={"flex_flow": "wrap"})


def _send_stills(widget: Any, still: Callable[[], dict[str, Any]]) -> None:
    """Soon after any change, send the page the static form, which it saves in the widget's place."""
    due, sent = threading.Lock(), dict[str, Any]()

    def send() -> None:
        time.sleep(STILL_EVERY)
        due.release()
        with contextlib.suppress(LabError, OSError):  # its server has gone, so the last one stands
            if sent != (latest := still()):
                sent.update(latest)
                widget.send({"still": latest})

    for part in _parts(widget):
        part.observe(lambda _: due.acquire(blocking=False) and in_background("still", send))


def _parts(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _parts(child)


def keep_painted(
    paint: Callable[[], object], changed: threading.Event, ended: Callable[[], bool]
) -> None:
    """Paint now and after each change, until `ended()`.

    A few changes in a row are painted at once. A flood is painted at a rate that Jupyter can carry.
    """

    def repaint() -> None:
        last, paid_until = False, 0.0
        while not last:
            if changed.wait(1) or ended():
                changed.clear()
                last = ended()
                paint()
                paid_until = max(paid_until, now := time.monotonic()) + REPAINT_EVERY
                time.sleep(max(0, paid_until - now - REPAINT_EVERY * (REPAINTS_AT_ONCE - 1)))

    paint()
    in_background("view", repaint)


def live_page(
    render: Callable[[], str], changed: threading.Event, ended: Callable[[], bool]
) -> Any:
    """A widget that shows the HTML from `render`, and is kept painted."""
    import ipywidgets

    page = ipywidgets.HTML()
    keep_painted(lambda: setattr(page, "value", render()), changed, ended)
    return page

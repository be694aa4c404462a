"""Controls for a lesson's own function: it runs again whenever one of them changes."""

import html
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from lab.views.base import LiveView, View
from lab.views.markup import described


class Explorer(LiveView):
    """A list of choices becomes buttons or a slider. Any other text parameter becomes a field."""

    def __init__(
        self, function: Callable[..., View], choices: Mapping[str, list[Any]], **first: Any
    ) -> None:
        self._function, self._choices = function, choices
        parameters = inspect.signature(function).parameters.values()
        self._values = first or {each.name: each.default for each in parameters}
        self.result = function(**self._values)

    def __repr__(self) -> str:
        return repr(self.result)

    def static(self) -> dict[str, Any]:
        return self.result.static()

    def make_widget(self) -> Any:
        import ipywidgets

        page, status = ipywidgets.HTML(self.result.page()), ipywidgets.HTML()
        controls = {name: self._control(name, value) for name, value in self._values.items()}

        def run(_: object) -> None:
            status.value = "Running…"
            try:
                self.result = self._function(**{name: c.value for name, c in controls.items()})
                page.value, status.value = self.result.page(), ""
            except Exception as error:
                status.value = html.escape(
                    f"{described(error)}. Run the lesson again from the top."
                )

        for control in controls.values():
            control.observe(run, "value")
        row = ipywidgets.HBox([*controls.values(), status], layout={"flex_flow": "wrap"})
        return ipywidgets.VBox([row, page])

    def _control(self, name: str, value: Any) -> Any:
        import ipywidgets

        options = {"value": value, "description": name.replace("_", " ")}
        layout, style = {"margin": "2px 12px 2px 2px"}, {"description_width": "initial"}
        if isinstance(value, bool):
            return ipywidgets.Checkbox(**options, indent=False, layout=layout | {"width": "auto"})
        if name not in self._choices:
            return ipywidgets.Text(**options, layout={"width": "90%"})
        options |= {"options": self._choices[name], "layout": layout}
        if isinstance(value, str):
            return ipywidgets.ToggleButtons(**options, style=style | {"button_width": "auto"})
        return ipywidgets.SelectionSlider(**options, style=style, continuous_update=False)

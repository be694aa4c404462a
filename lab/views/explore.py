"""Controls for a lesson's own function: it runs again whenever one of them changes."""

import html
import inspect
import math
import threading
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from lab.errors import LabError
from lab.views import trouble
from lab.views.base import Html, LiveView, View, control_row
from lab.views.markup import code


class Explorer(LiveView):
    """A list of choices becomes buttons or a slider. Any other parameter is a box or a field."""

    def __init__(
        self, function: Callable[..., object], choices: Mapping[str, Iterable[Any]], /, **first: Any
    ) -> None:
        self._function = function
        self._choices = {name: _listed(name, options) for name, options in choices.items()}
        self._values = first or _defaults(function, self._choices)
        for name, options in self._choices.items():
            if (value := self._values[name]) not in options:
                options.append(value)
                if all(isinstance(option, Real) for option in options):
                    options.sort()
            if any(isinstance(it, float) and math.isnan(it) for it in options):
                raise LabError(f"NaN equals nothing, so it cannot be a choice for {name}=.")
        self.result = self._call(self._values)

    def __repr__(self) -> str:
        return repr(self.result)

    def static(self) -> dict[str, Any]:
        return self.result.static()

    def make_widget(self) -> Any:
        import ipywidgets

        page, status = ipywidgets.HTML(self.result.page()), ipywidgets.HTML()
        controls = {
            name: control
            for name, value in self._values.items()
            if (control := self._control(name, value))
        }

        def run(_: object) -> None:
            slow = threading.Timer(0.1, setattr, (status, "value", "Running…"))
            slow.start()
            try:
                self.result = self._call(self._values | {n: c.value for n, c in controls.items()})
                shown, said = self.result.page(), ""
            except KeyboardInterrupt:
                shown, said = "", "Interrupted."
            except Exception as error:  # the last picture would not be of these values
                shown, said = "", html.escape(trouble.sentence(error))
            finally:
                slow.cancel()
            page.value = shown
            slow.join()
            status.value = said

        for control in controls.values():
            control.observe(run, "value")
        row = control_row(*controls.values(), status)
        return ipywidgets.VBox([row, page])

    def _call(self, values: Mapping[str, Any]) -> View:
        result = self._function(**values)
        return result if isinstance(result, View) else Html(repr(result), code(repr(result)))

    def _control(self, name: str, value: Any) -> Any:
        import ipywidgets

        options = {"value": value, "description": name.replace("_", " ")}
        layout, style = {"margin": "2px 12px 2px 2px"}, {"description_width": "initial"}
        if name in self._choices and not isinstance(value, bool):
            options |= {"options": [(str(each), each) for each in self._choices[name]]}
            if isinstance(value, str):
                style |= {"button_width": "auto"}
                return ipywidgets.ToggleButtons(**options, layout=layout, style=style)
            return ipywidgets.SelectionSlider(
                **options, layout=layout, style=style, continuous_update=False
            )
        match value:
            case bool():
                layout |= {"width": "auto"}
                return ipywidgets.Checkbox(**options, indent=False, layout=layout)
            case str():
                return ipywidgets.Text(**options, layout={"width": "90%"})
            case int() | float():
                field = ipywidgets.IntText if isinstance(value, int) else ipywidgets.FloatText
                return field(**options, layout=layout, style=style)
        return None


def _listed(name: str, options: Iterable[Any]) -> list[Any]:
    if isinstance(options, str) or not isinstance(options, Iterable):
        raise LabError(f"{name}= is a list of the values to choose from, not {options!r}.")
    return list(options)


def _defaults(function: Callable[..., object], choices: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Each parameter's default, or else its first choice."""
    parameters = inspect.signature(function).parameters
    for name in choices.keys() - parameters.keys():
        raise LabError(f"The function has no parameter {name!r}.")
    values = {name: options[0] for name, options in choices.items() if options}
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty:
            values[name] = parameter.default
        elif name not in values:
            raise LabError(f"Give the parameter {name!r} a default, or a list of choices.")
    return {name: values[name] for name in parameters}

"""Charts and diagrams as PNG, which even an untrusted notebook shows."""

import base64
import html
from typing import Any

from lab.views.base import View
from lab.views.canvas import WIDTH, Canvas


class Picture(View):
    """A drawing with a caption that says in words what it shows."""

    def __init__(self, canvas: Canvas, caption: str) -> None:
        self.png = canvas.png()
        self.caption = caption

    def __repr__(self) -> str:
        return self.caption

    def static(self) -> dict[str, Any]:
        return {"image/png": base64.b64encode(self.png).decode()}

    def page(self) -> str:
        return (
            f'<img src="data:image/png;base64,{self.static()["image/png"]}" width="{WIDTH}" '
            f'style="max-width:100%" alt="{html.escape(self.caption)}">'
        )

    def _repr_mimebundle_(self, **_: object) -> Any:
        return super()._repr_mimebundle_(), {"image/png": {"width": WIDTH, "alt": self.caption}}

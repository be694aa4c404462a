"""A list of attempts, each of which worked or did not."""

from lab.views.arguments import named
from lab.views.base import Html
from lab.views.markup import BLUE, GREEN, RED, card, clipped, code, strong, table

MOST = 100


def outcomes(title: object, problems: object) -> Html:
    said = {
        name: (f"✘ {clipped(str(it) or repr(it), 200)}", RED) if it else ("✔ works", GREEN)
        for name, it in named(problems, "attempts", MOST).items()
    }
    rows = ([code(name), strong(*result)] for name, result in said.items())
    text = "\n".join([str(title), *(f"{name}: {result}" for name, (result, _) in said.items())])
    return Html(text, card(str(title), table(("Attempt", "Result"), rows), BLUE))

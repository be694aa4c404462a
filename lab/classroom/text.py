"""Keeps what a learner wrote as text, in a terminal and in a spreadsheet."""


def plain(text: str, most: int = 300) -> str:
    if (text := text[:most]).isprintable():
        return text
    return "".join(it if it.isprintable() or it in "\u200c\u200d" else "?" for it in text)


def cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = plain(str(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

import pytest

import lab
from lab.errors import LabError


def controls(explorer):
    *found, status, _labels = explorer.widget.children[0].children
    return found, status, explorer.widget.children[1]


def test_a_default_that_is_not_among_the_choices_joins_them():
    explorer = lab.show.explore(lambda n=4, way="c": (n, way), n=[1, 8], way=["a"])
    (number, way), _, page = controls(explorer)
    assert [value for _, value in number.options] == [1, 4, 8] and way.value == "c"
    number.value = 8
    assert "(8, " in page.value


def test_a_value_that_fails_gets_one_sentence_and_no_stale_picture():
    (number,), status, page = controls(lab.show.explore(lambda n=2, extra=None: 1 / n))
    number.value = 0
    assert (status.value, page.value) == ("ZeroDivisionError: division by zero", "")
    number.value = 4
    assert status.value == "" and "0.25" in page.value


@pytest.mark.parametrize(
    ("choices", "cause"),
    [({}, "a default"), ({"n": 3}, "a list"), ({"n": [1], "m": [1]}, "no parameter 'm'")],
)
def test_choices_that_cannot_work_are_explained(choices, cause):
    with pytest.raises(lab.LabError, match=cause):
        lab.show.explore(lambda n: n, **choices)


def test_nan_is_refused_as_a_choice():
    with pytest.raises(LabError, match="NaN"):
        lab.show.explore(lambda n: n, n=[float("nan"), 1])

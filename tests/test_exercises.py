"""Every check is fair: stubs, right answers and mistakes each get the verdict that they should."""

import answers
import pytest
from answers import Right, Wrong
from support import define

import lab
from lab import exercises, settings
from lab.course import outline

CATALOG, ANSWERS = exercises.catalog(), answers.every()


def case(name, *rest, number=""):
    lesson = CATALOG[name].lesson
    marks = [pytest.mark.docker] * outline.needs_docker(outline.cells(settings.LESSONS, lesson))
    return pytest.param(name, *rest, id=f"{lesson[:2]}-{name}{number}", marks=marks)


def each(kind):
    return [
        case(name, answer, number=number)
        for name in ANSWERS
        for number, answer in enumerate(ANSWERS[name])
        if isinstance(answer, kind)
    ]


def source(name, tag):
    folder = settings.LESSONS if tag == "stub" else settings.SOLUTIONS
    lesson = CATALOG[name].lesson
    names = [each for each in CATALOG if CATALOG[each].lesson == lesson]
    needed = names[: names.index(name) + 1] if name == "ChatWorker" else [name]
    return "\n".join(outline.part(folder, lesson, tag, each) for each in needed)


@pytest.mark.parametrize("name", CATALOG)
def test_has_hints_a_reason_and_answers_to_try(name):
    assert len(set(CATALOG[name].hints)) == 3
    assert f" {name}" in lab.solution(name).code and lab.solution(name).why
    assert any(isinstance(answer, Right) for answer in ANSWERS[name])
    assert len({answer.says for answer in ANSWERS[name] if isinstance(answer, Wrong)}) >= 2


@pytest.mark.long  # the notebooks' own tests hold this too
@pytest.mark.parametrize("name", [case(name) for name in CATALOG])
def test_the_stub_is_not_attempted_and_the_solution_passes(name):
    assert lab.check(define(source(name, "stub"), name)).status == "not attempted"
    verdict = lab.check(define(source(name, "solution"), name))
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize(("name", "answer"), each(Right))
def test_another_right_answer_passes(name, answer):
    verdict = lab.check(define(answer.source, name))
    assert verdict.status == "passed", verdict


@pytest.mark.long
@pytest.mark.parametrize(("name", "answer"), each(Wrong))
def test_a_mistake_gets_feedback_about_that_mistake(name, answer):
    verdict = lab.check(define(answer.source(source(name, "solution")), name))
    assert verdict.mistake == answer.mistake and answer.says in verdict.message, verdict

"""The course map, and the card that ends each lesson."""

from collections.abc import Sequence
from itertools import dropwhile

from lab import settings
from lab.course import catalog, estimate
from lab.course.lesson import Lesson
from lab.course.manifest import Route
from lab.grading.exercise import Exercise
from lab.learner import progress, workspace
from lab.learner.following import Following
from lab.servers import docker_engine
from lab.views import course_map
from lab.views.card import button, confirmation, link
from lab.views.course_map import Stop
from lab.views.markup import GREEN, card, paragraphs, section

EVERYTHING = "The whole course"


class Standings(Following):
    """Docker is asked once, since a card is drawn again at every change of progress."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._lessons = lessons
        needed = settings.records_progress() and any("docker" in it.needs for it in lessons)
        self._no_docker = bool(needed and docker_engine.trouble())

    @property
    def lessons(self) -> list[Stop]:
        record = progress.read()
        return [self._stop(lesson, record) for lesson in self._lessons]

    def _stop(self, lesson: Lesson, record: progress.Record) -> Stop:
        tasks = {it: record.exercises.get(it.name, progress.Standing()) for it in lesson.tasks}
        if skipped := self._no_docker and "docker" in lesson.needs:
            tasks = {task: standing for task, standing in tasks.items() if standing.passed}
        keys = record.questions.keys() & {question.key for question in lesson.questions.values()}
        guesses = [record.questions[key] for key in keys]
        times = [*(it.last_attempt for it in tasks.values()), *(it.at for it in guesses)]
        return Stop(
            lesson,
            exercises={
                k.label: bool(v.passed) for k, v in tasks.items() if isinstance(k, Exercise)
            },
            incidents={
                k.label: bool(v.passed) for k, v in tasks.items() if not isinstance(k, Exercise)
            },
            answered=len(guesses),
            missed=sum(guess.is_missed for guess in guesses),
            touched=max(times, default=""),
            note="(needs Docker)" * skipped,
        )


class Progress(Standings):
    """The course map."""

    def __init__(self) -> None:
        super().__init__(list(catalog.tasks()))

    @property
    def passed(self) -> int:
        return sum(sum((it.exercises | it.incidents).values()) for it in self.lessons)

    @property
    def total(self) -> int:
        return sum(len(it.exercises) + len(it.incidents) for it in self.lessons)

    def on_route(self, name: str) -> None:
        with progress.changing_all() as record:
            record.route = name

    def __repr__(self) -> str:
        lines = (
            f"{it.name}\n     {'  '.join(it.marks())}"
            + f"  (questions: {it.questions()})" * bool(it.answered)
            for it in self.lessons
        )
        return "\n".join([course_map.totals(self.lessons), *lines])

    def draw(self, live: bool) -> str:
        stops, (chosen, route) = self.lessons, _route()
        onward = "You have finished this route."
        if stop := _next_to_do(stops, route):
            onward = link(f"Continue: {stop.name}", stop.lesson.notebook.name, look="button main")
        if live:
            choice = "".join(
                button(name, "route", name, pressed=str(name == chosen).lower())
                for name in _routes()
            )
            routes = f'<div role="group" aria-label="Your route"><b>Your route:</b> {choice}</div>'
            routes += section(paragraphs([("", _described(route))]), live)
        else:
            routes = paragraphs((name, _described(it)) for name, it in _routes().items())
        table = course_map.lessons(stops, () if chosen == EVERYTHING else route.lessons)
        return card(course_map.totals(stops), f"<div>{onward}</div>{routes}{table}", GREEN)


class WrapUp(Standings):
    """Where the learner stands in one lesson, the way on, and a reset."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__([lesson])
        self._lesson, self._confirming, self._news = lesson, False, ""

    def on_ask_reset(self) -> None:
        self._confirming = True

    def on_cancel(self) -> None:
        self._confirming = False

    def on_reset(self) -> None:
        self._confirming, backup = False, workspace.reset(self._lesson)
        kept = f" Your notebook is kept as `backups/{backup.name}`." if backup else ""
        self._news = f"The lesson is restored.{kept} If it does not reload, close it and open it."

    def __repr__(self) -> str:
        (stop,), following = self.lessons, self._following()
        lines = [course_map.totals([stop]), "  ".join(stop.marks())]
        return "\n".join([*lines, *map(_next, following)])

    def draw(self, live: bool) -> str:
        (stop,), home = self.lessons, catalog.lessons()[0].notebook.name
        body = f"<div>{course_map.marks(stop)}</div>"
        desk = next((it for it in catalog.lessons() if it.incident_ids), self._lesson)
        if stop.incidents and desk.name != self._lesson.name:
            there = link(f"{desk.number} {desk.title.partition(':')[0]}", desk.notebook.name)
            body += f"<div>Open {', '.join(stop.incidents)} at the desk in {there}.</div>"
        if stop.missed:
            review = link("under the course map", home, "review")
            body += f"<div>You missed {stop.missed} at first. Try again {review}.</div>"
        controls = [
            link(_next(it), it.notebook.name, look="button main") for it in self._following()
        ]
        controls += [link("Course map", home, "map", look="button")]
        controls += [button("Reset this lesson…", "ask_reset")] * live
        if live and self._confirming:
            question = (
                f"Put `{self._lesson.notebook.name}` back as it came? Your version goes to "
                "`backups/`, and your passes and answers stay."
            )
            controls = [confirmation(question, "Reset it", "reset")]
        body += section(f"<div>{' '.join(controls)}</div>{paragraphs([('', self._news)])}", live)
        return card(f"This lesson: {course_map.totals([stop]) or 'nothing to check'}", body, GREEN)

    def _following(self) -> list[Lesson]:
        """The next on the route, if there is one. After the route's last, the next in the course."""
        later = [*dropwhile(lambda it: it.name != self._lesson.name, catalog.lessons())][1:]
        on_route = _route()[1].lessons
        return ([it for it in later if it.name in on_route] or later)[:1]


def _next(lesson: Lesson) -> str:
    return f"Next: {lesson.number} {lesson.title}" + " (needs Docker)" * ("docker" in lesson.needs)


def _routes() -> dict[str, Route]:
    whole = Route(
        tuple(lesson.name for lesson in catalog.lessons()),
        "Every lesson, in order, for when you will design or review systems that rely on it.",
    )
    named = {name: it for course in catalog.courses() for name, it in course.routes.items()}
    return {EVERYTHING: whole} | named


def _route() -> tuple[str, Route]:
    name = chosen if (chosen := progress.read().route) in _routes() else EVERYTHING
    return name, _routes()[name]


def _described(route: Route) -> str:
    lessons = [it for name in route.lessons for it in catalog.lessons() if it.name == name]
    cores, whole = (estimate.in_words(estimate.total(lessons, cores)) for cores in (True, False))
    time = cores if route.cores else f"{whole}, or {cores} for the cores alone"
    numbers = ", ".join(it.number for it in lessons)
    which = f" Lessons {numbers}." * (len(lessons) < len(catalog.lessons()))
    return f"{route.suits}{which} An estimated {time}.".strip()


def _next_to_do(stops: Sequence[Stop], route: Route) -> Stop | None:
    """The route's first unfinished lesson, counting from the one that was worked on last."""
    on_route = [stop for name in route.lessons for stop in stops if stop.lesson.name == name]
    places = range(len(on_route))
    latest = max(places, key=lambda place: on_route[place].touched, default=0)
    in_turn = on_route[latest:] + on_route[:latest]
    return next((stop for stop in in_turn if not stop.is_finished(route.cores)), None)

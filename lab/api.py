"""The functions that lessons call, as `lab.server()` and so on."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.grading.drill import OUTAGE, TO_RECOVER, Drill
from lab.instruments.recorder import Name, Names, subscriptions
from lab.instruments.relay import Relay
from lab.learner import coach, in_kernel, on_call, programs, quiz
from lab.learner.desk import Desk, the_desk
from lab.learner.help import Hints
from lab.learner.home import Progress, WrapUp
from lab.learner.room import membership
from lab.servers.cluster import Cluster
from lab.servers.config import Options
from lab.servers.docker_engine import NoEngine
from lab.servers.plan import Plan, Site
from lab.servers.postgres import Postgres
from lab.servers.replicated import Replicated
from lab.servers.sentinel import Sentinel
from lab.views.chat import Chat
from lab.views.drill import DrillView
from lab.views.feedback import Solution
from lab.views.network import show_ways_round_docker
from lab.views.pane import Pane
from lab.views.server import Named, NotebookServer
from lab.views.verdict import VerdictView
from lab.views.web import SiteView
from lab.waiting import PATIENCE, eventually

_named = Named()


def server(
    engine: str | None = None,
    backend: str | None = None,
    *,
    version: str | None = None,
    name: str | None = None,
    config: Options | None = None,
    tls: bool = False,
) -> NotebookServer:
    """Start a private, empty server. It replaces the one of the same name.

    With no name, that is the one of the same engine and `version`, such as "7.2" or "7.2.4".

    >>> lab.server(engine="redis", config={"maxmemory": "10mb"}).client().ping()
    True
    """
    in_kernel.require_versions()
    called = name or engine or settings.engine()
    return _named.replace(
        ("server", called, None if name else version or None),
        lambda: NotebookServer(engine, backend, config, called, tls=tls, version=version),
        NotebookServer.stop,
    )


def cluster(
    primaries: int = 3,
    replicas: int = 0,
    *,
    engine: str | None = None,
    version: str | None = None,
    name: str = "cluster",
    config: Options | None = None,
    tls: bool = False,
) -> Cluster:
    """Start a cluster, with `replicas` for each primary. It replaces the one of the same name.

    >>> lab.cluster(replicas=1).client().spublish("orders", "1001")
    0
    """
    in_kernel.require_versions()
    return _named.replace(
        ("cluster", name),
        lambda: Cluster(primaries, replicas, engine, config, NotebookServer, tls, version=version),
        Cluster.stop,
    )


def replicated(
    replicas: int = 1,
    *,
    engine: str | None = None,
    version: str | None = None,
    name: str = "replicated",
    config: Options | None = None,
    tls: bool = False,
) -> Replicated:
    """Start a primary and its replicas. They replace the group of the same name.

    >>> lab.replicated().failover().name
    'B'
    """
    in_kernel.require_versions()
    return _named.replace(
        ("replicated", name),
        lambda: Replicated(replicas, engine, config, NotebookServer, tls, version=version),
        Replicated.stop,
    )


def sentinel(
    replicas: int = 1,
    sentinels: int = 1,
    *,
    engine: str | None = None,
    version: str | None = None,
    name: str = "sentinel",
    config: Options | None = None,
    tls: bool = False,
) -> Sentinel:
    """Start a primary, its replicas and Sentinel. They replace the group of the same name.

    >>> lab.sentinel().client().publish("orders", "1001")
    0
    """
    in_kernel.require_versions()
    return _named.replace(
        ("sentinel", name),
        lambda: Sentinel(replicas, sentinels, engine, config, NotebookServer, tls, version=version),
        Sentinel.stop,
    )


def postgres(name: str = "postgres") -> Postgres:
    """Start a private, empty PostgreSQL. It replaces the one of the same name.

    >>> lab.postgres().connect().execute("SELECT 1").fetchone()
    (1,)
    """
    return _named.replace(("postgres", name), Postgres, Postgres.stop)


def relay(server: NotebookServer | Replicated, name: str = "relay") -> Relay:
    """A link to the server that fails on cue. It replaces the relay of the same name.

    >>> link = lab.relay(server)
    >>> link.swallow_reply("PUBLISH")
    >>> link.client().publish("news", "sent twice")
    """
    home = server.nodes[0] if isinstance(server, Replicated) else server
    return _named_on(home).replace(("relay", name), lambda: Relay(server), Relay.close)


def chat(server: NotebookServer, worker: Any, name: str = "chat") -> Chat:
    """Start two WebSocket workers that run your code. It replaces the chat of the same name.

    >>> window = lab.chat(server, my_worker).join("ana", worker="A")
    """
    return _named_on(server).replace(("chat", name), lambda: Chat(server, worker), Chat.close)


def web(
    server: NotebookServer,
    make_app: Callable[[], Any],
    *,
    workers: int = 3,
    preload: bool = False,
    grace: int = 30,
    name: str = "web",
) -> SiteView:
    """Run the ASGI application that `make_app()` returns under gunicorn, with a visitor a worker.

    It replaces the site of the same name.

    >>> lab.web(server, my_shop, preload=True).post_price(480, worker="B")
    """
    named = _named_on(server)
    source = f"{programs.alone(make_app, 'application')}\n\n\nmake_app = {make_app.__name__}\n"
    return named.replace(
        ("web", name), lambda: SiteView(server, source, workers, preload, grace), SiteView.stop
    )


def watch(
    server: NotebookServer | Replicated,
    *channels: Name,
    patterns: Names = (),
    shard_channels: Names = (),
    name: str | None = None,
) -> Pane:
    """Subscribe, and return a pane that records what arrives.

    It replaces the pane of the same name or, with no name, the one that watches the same things.

    >>> pane = lab.watch(server, "news", patterns="orders:*")
    """
    node = server.primary if isinstance(server, Replicated) else server
    named, wanted = _named_on(node), subscriptions(channels, patterns, shard_channels)
    return named.replace(
        ("pane", name or tuple(wanted)), lambda: Pane(node, wanted, name), Pane.close
    )


def docker() -> tuple[Any, Plan]:
    """A Docker client, and names and addresses that are free. It replaces the previous client.

    What is made through the client is removed then, or when this Python process ends.

    >>> engine, plan = lab.docker()
    """
    _named.retire("docker")  # first, so that the same names are free again
    try:
        site = _named.replace("docker", Site, Site.close)
    except NoEngine:
        show_ways_round_docker(catalog.lessons())
        raise
    return site.client, site.plan


def drill(
    program: object,
    faults: str | Sequence[str] = (),
    *,
    patience: float = TO_RECOVER,
    outage: float = OUTAGE,
    one_at_a_time: bool = False,
) -> DrillView:
    """Take a subscriber through faults: by default, all seven. It runs as a process of its own.

    `program` is a function, Python source, a file, or a command.

    >>> lab.drill(["node", "subscriber.js"], "restart").survived
    True
    """
    plan = Drill([faults] if isinstance(faults, str) else faults, patience, outage, one_at_a_time)
    return DrillView(plan.run(programs.launch_of(program)), catalog.lessons())


def incidents() -> list[str]:
    """The ids of the incidents.

    >>> lab.incident(lab.incidents()[0])
    """
    return catalog.incidents_to_solve()


def incident(id: str = on_call.SURPRISE, seed: int | None = None) -> on_call.OnCall:
    """Start a broken shop, and stop the one before. With no seed, your last copy is resumed.

    "surprise me" resumes the one that you have open, or else picks one that you have not solved.

    >>> lab.incident("surprise me").check().status
    'wrong'
    """
    in_kernel.require_versions()
    return the_desk().open(on_call.choose(id, seed))


def desk() -> Desk:
    """The incidents as cards, to open, repair and check with buttons.

    >>> lab.desk().incident.logs()
    """
    return the_desk()


def wait_until(condition: Callable[[], object], timeout: float = PATIENCE) -> None:
    """Return as soon as `condition()` is true, and raise if `timeout` seconds pass first.

    >>> lab.wait_until(lambda: r.pubsub_numpat() == 0)
    """
    if not eventually(condition, timeout):
        raise LabError(f"The condition was still false after {timeout:g} s.")


@contextlib.contextmanager
def claim() -> Iterator[None]:
    """Wraps a lesson's assertions, so that one that fails says what to do.

    >>> with lab.claim():
    ...     assert pane.received == 1
    """
    try:
        yield
    except AssertionError as error:
        assertion = traceback.extract_tb(error.__traceback__)[-1].line
        raise LabError(
            f"This does not hold on your server: {assertion}\n"
            + "".join(f"{detail}\n" for detail in error.args)
            + "That is to be expected if you have been experimenting, or ran cells out of order. "
            "Carry on, or run the lesson again from the top."
        ) from error


def check(answer: Callable[..., Any]) -> VerdictView:
    """Try your function or class on a fresh server. Its name says which exercise it answers.

    >>> lab.check(my_answer).status
    'passed'
    """
    return coach.check(answer)


def hint(answer: Callable[..., Any] | str) -> Hints:
    """One more hint each time.

    >>> print(lab.hint(my_answer))
    """
    return coach.hint(answer)


def solution(answer: Callable[..., Any] | str) -> Solution:
    """An answer, and why it is written that way.

    >>> print(lab.solution(my_answer))
    """
    return coach.solution(answer)


def ask(lesson: str, name: str, *more: str) -> quiz.Quiz:
    """A lesson's prediction or questions, to answer. The build writes these calls.

    >>> lab.ask("50_team", "who-hears").answer("B")
    """
    return quiz.Quiz([quiz.find(lesson, each) for each in (name, *more)])


def reveal(lesson: str, name: str, observed: str) -> quiz.Reveal:
    """A prediction, beside what its experiment did. The build writes these calls.

    >>> lab.reveal("50_team", "who-hears", f"`PUBLISH` returned {count}.")
    """
    question = quiz.find(lesson, name)
    in_kernel.require_result(question.observe)
    return quiz.Reveal(question, observed)


def review() -> quiz.Review:
    """Ask again the questions that you missed.

    >>> print(lab.review())
    """
    return quiz.Review()


def join(code: str, name: str) -> None:
    """Appear on your instructor's board. It is sent your progress and votes, and never your code.

    >>> lab.join("room1...", "Your Name")  # doctest: +SKIP
    """
    print(membership.join(code, name))
    membership.keep_sending()


def leave() -> None:
    """Take your row off the instructor's board, and send nothing more.

    >>> lab.leave()  # doctest: +SKIP
    """
    print(membership.leave())


def progress() -> Progress:
    """The course map, with your exercises, questions, incidents and route.

    >>> print(lab.progress())
    """
    return Progress()


def wrap_up(lesson: str) -> WrapUp:
    """Where you stand in a lesson, the next one, and a reset. The build ends each lesson with it.

    >>> print(lab.wrap_up("03"))
    """
    return WrapUp(catalog.lesson(lesson))


def _named_on(server: NotebookServer) -> Named:
    if not isinstance(server, NotebookServer):
        raise LabError(
            "The first argument is the server that lab.server() gave you, or a cluster's node. "
            f"This is of the type {type(server).__name__}."
        )
    return server.named

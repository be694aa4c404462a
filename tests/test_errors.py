"""An error leads with its cause, keeps the learner's lines, and advises only when that applies."""

import pytest
from kernel import kernel

from lab.course import catalog, notebook

CELLS = [
    notebook.text(cell)
    for cell in notebook.cells(catalog.lesson("03_subscribe_and_publish").notebook)
    if cell["cell_type"] == "code"
]


@pytest.fixture
def running(tmp_path):
    with kernel(tmp_path) as started:
        yield started


def test_only_a_name_that_an_earlier_cell_makes_is_blamed_on_the_order(running):
    assert "An earlier cell makes `server`" in running.run(CELLS[1]).error
    for code in ("servr.client()", "1 / 0", "assert False", "lab.server(engine='x')"):
        result = running.run(code)
        assert code in result.error and "earlier" not in result.error + result.text


def test_an_experiment_that_failed_part_way_reports_no_result(running):
    reveal = "lab.reveal('03', 'publish-count', f'`PUBLISH` returned {count}.')"
    assert running.run("count = 0\n1 / 0").error
    assert "did not finish" in running.run(reveal).error
    running.must("count = 4")
    assert running.run("1 / 0").error
    running.must(reveal)


def test_the_cause_comes_first_and_only_the_learners_frames_follow(running):
    running.must("r = lab.server().client()\ndef send():\n    r.publish('a', {})")
    cause, *frames = running.run("send()").error.splitlines()
    assert cause.startswith("redis.exceptions.DataError: Invalid input of type: 'dict'")
    assert [line.strip() for line in frames] == [
        "Cell In[2], line 1",
        "send()",
        "Cell In[1], line 3, in send",
        "r.publish('a', {})",
    ]
    assert "site-packages/redis" in running.run("%tb").error
    assert len(running.run("def f(): f()\nf()").error.splitlines()) < 20


@pytest.mark.parametrize(
    ("make", "use", "thing"),
    [
        ("s = lab.server()", "s.client()|.ping()", "server"),
        ("s = lab.server()", "s.async_client()|.ping()", "server"),
        ("s = lab.relay(server)", "s.client()|.ping()", "relay"),
        ("s = lab.postgres()", "s.connect()|.execute('SELECT 1')", "database"),
        pytest.param("s = lab.cluster()", "s.client()|.get('a')", "server", marks=pytest.mark.long),
    ],
)
def test_a_client_of_something_replaced_says_so_without_retrying(running, make, use, thing):
    client, call = use.split("|")
    running.must(f"server = lab.server(name='other')\n{make}\nclient = {client}\n{make}")
    error = running.run(f"{'await ' * ('async' in client)}client{call}").error
    assert f"a {thing} that has been stopped, or replaced" in error, error
    assert len(error.splitlines()) < 10
    if thing != "database":
        retry = "(getattr(client, 'retry', None) or client.get_retry())"
        assert running.must(f"{retry}.get_retries()") == "0\n"


def test_an_interrupted_check_is_a_few_lines(running):
    code = "def announce(client, text):\n    print('in', flush=True)\n    while True: pass\n"
    error = running.run(f"{code}lab.check(announce)", running.manager.interrupt_kernel).error
    assert error.startswith("KeyboardInterrupt: You stopped") and len(error.splitlines()) <= 5


def test_a_background_threads_error_is_short_too(running):
    code = "import threading\nt = threading.Thread(target=lambda: 1 / 0)\nt.start(); t.join()"
    text = running.must(code)
    assert text.startswith("ZeroDivisionError") and "threading.py" not in text


def test_a_cell_that_is_edited_and_run_again_leaves_no_subscriber_behind(running):
    running.must("server = lab.server(name='edited')")
    running.run_cell("other", "pane = lab.watch(server, 'news', name='another cell')")
    for name in ("left", "right", "left"):
        console = f"console = server.console(name={name!r})\nconsole.send('SUBSCRIBE news')"
        running.run_cell("this", f"pane = lab.watch(server, 'news', name={name!r})\n{console}")
    assert running.must("server.client().publish('news', '')") == "3\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("lab.server().console().receive(0).value[-1]", "nothing arrived"),
        ("lab.server().console().send(5)", "as one string"),
        ("lab.watch(lab.server().client(), 'a')", "first argument is the server"),
        ("lab.watch('a')", "first argument is the server"),
        (
            "import asyncio\nasync def fail(): 1 / 0\n"
            "async with asyncio.TaskGroup() as tasks: tasks.create_task(fail())",
            "ZeroDivisionError: division by zero\n  Cell In",
        ),
        (
            "with lab.cluster() as c:\n    r = c['A'].client()\n    c.kill(c['A'])\n    r.ping()",
            "no replica to take over",
        ),
        ("chat = lab.chat(lab.server(), print)\nchat.close()\nchat.join('a', 'A')", "has stopped"),
    ],
)
def test_an_error_names_what_happened(running, code, cause):
    assert cause in running.run(code).error


def test_a_name_is_missing_for_want_of_docker_in_the_lesson_that_needs_it(tmp_path):
    name = catalog.lesson("02").notebook.name
    with kernel(tmp_path, JPY_SESSION_NAME=name, DOCKER_HOST=f"unix://{tmp_path}/none") as learner:
        cells = notebook.code(catalog.lesson("02").notebook)
        error = learner.run(next(cell for cell in cells if "/scribble" in cell)).error
        assert "Docker is not" in error and "Run All Above" not in error

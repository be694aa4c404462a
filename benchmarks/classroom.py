"""Takes a whole class through a lesson on a real hub: python benchmarks/classroom.py [SEATS [LESSON]].

Each seat logs in with its slip, and runs the solved lesson in a kernel of its own JupyterLab, with a
seeded pause of 2 to 10 s before each cell. The default is 30 seats in lesson 03. It needs
what `pubsub-lab class start` needs.
"""

import contextlib
import functools
import json
import random
import statistics
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from websockets.sync.client import connect

from lab.classroom import hub, seats
from lab.classroom.roster import Person
from lab.course import catalog, notebook
from lab.servers import docker_engine
from lab.servers.ports import Port
from lab.waiting import eventually

ARRIVALS_EVERY = 4.0


@dataclass
class Result:
    start: float
    megabytes: float
    passes: int
    troubles: list[str]


def take_lesson(number: int, seat: seats.Seat, url: str, lesson: str) -> Result:
    time.sleep(number * ARRIVALS_EVERY)
    browser, began = requests.Session(), time.monotonic()
    browser.get(f"{url}/hub/login")
    form = {"username": seat.login, "password": seat.password, "_xsrf": browser.cookies["_xsrf"]}
    browser.post(f"{url}/hub/login", form).raise_for_status()
    containers = docker_engine.connect().containers

    def found() -> list[Any]:
        return list(
            containers.list(
                filters={"label": hub.LABEL, "name": f"{seat.login.replace('-', '-2d')}$"}
            )
        )

    def answers() -> bool:
        time.sleep(0.5)
        return (
            requests.get(f"{api}/status", headers=token, allow_redirects=False).status_code == 200
        )

    eventually(lambda: time.sleep(0.5) or found(), 300)  # type: ignore[func-returns-value]
    (container,) = found()
    variables = dict(each.split("=", 1) for each in container.attrs["Config"]["Env"])
    api, token = (
        f"{url}/user/{seat.login}/api",
        {"Authorization": f"token {variables['JUPYTERHUB_API_TOKEN']}"},
    )
    eventually(answers, 300)
    result = Result(time.monotonic() - began, 0, 0, [])
    kernel = requests.post(f"{api}/kernels", headers=token).json()["id"]
    pauses = random.Random(number)
    address = f"{api.replace('http', 'ws', 1)}/kernels/{kernel}/channels"
    with connect(
        address, additional_headers=token, max_size=None, open_timeout=120, ping_interval=None
    ) as channel:
        for cell in notebook.cells(catalog.lesson(lesson).solution):
            if cell["cell_type"] == "code":
                time.sleep(pauses.uniform(2, 10))
                run(channel, notebook.text(cell), result)
    memory = container.stats(stream=False)["memory_stats"]
    result.megabytes = (memory["usage"] - memory["stats"].get("inactive_file", 0)) / 1e6
    return result


def run(channel: Any, code: str, result: Result) -> None:
    header = {
        "msg_id": uuid.uuid4().hex,
        "msg_type": "execute_request",
        "version": "5.3",
        "session": "s",
    }
    content = {"code": code, "silent": False, "stop_on_error": False}
    channel.send(
        json.dumps(
            {
                "header": header,
                "parent_header": {},
                "metadata": {},
                "content": content,
                "channel": "shell",
            }
        )
    )
    while True:
        message = json.loads(channel.recv(300))
        if message["parent_header"].get("msg_id") != header["msg_id"]:
            continue
        if message["msg_type"] == "error":
            result.troubles.append(message["content"]["evalue"])
        elif message["msg_type"] == "execute_result" and "lab.check(" in code:
            verdict = message["content"]["data"]["text/plain"]
            result.passes += (passed := ": passed\n" in verdict)
            result.troubles += [] if passed else [verdict]
        elif message["content"].get("execution_state") == "idle":
            return


def main(count: int, lesson: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Port()) as port:
        folder, options = Path(scratch) / "class", hub.Options(port=port.number)
        people = [Person(f"Seat{number}") for number in range(count)]
        hub.start(folder, enrolled := seats.assign(folder, people, seats.Changes()), options)
        try:
            with ThreadPoolExecutor(count) as pool:
                take = functools.partial(take_lesson, url=options.url, lesson=lesson)
                results = list(pool.map(take, range(count), enrolled))
        finally:
            hub.stop(folder)
    for what, values in (
        ("start, s", [r.start for r in results]),
        ("memory, MB", [r.megabytes for r in results]),
    ):
        print(f"A seat's {what}: median {statistics.median(values):.0f}, most {max(values):.0f}")
    troubles = [trouble for result in results for trouble in result.troubles]
    print(
        f"{count} seats: {sum(r.passes for r in results)} passes, {len(troubles)} wrong verdicts or errors"
    )
    sys.exit("\n".join(troubles) or None)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30, "".join(sys.argv[2:3]) or "03")

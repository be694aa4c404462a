"""One incident while it runs: the broken shop, its traffic, and the check of a repair."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import redis

from lab.errors import LabError
from lab.grading.verdict import Verdict
from lab.incidents.dead_ends import sleeps
from lab.incidents.incident import Health, Incident
from lab.incidents.server_changes import ServerChanges
from lab.incidents.service import Service
from lab.incidents.shop import START, SUBSCRIBERS, Shop
from lab.servers.cluster import Cluster
from lab.servers.lifetime import Stoppable
from lab.servers.server import Server
from lab.waiting import eventually, in_background

WINDOW, _SETTLING = 8.0, 0.5


class RunningIncident(Stoppable):
    """Its servers are instances of `kind`. Files that are in `folder` already are the learner's."""

    def __init__(
        self, task: Incident, folder: Path, kind: type[Server] = Server, name: str = ""
    ) -> None:
        self.task, self.id, self.seed, self.folder = task, task.id, task.seed, folder
        self._stopped = threading.Event()
        self._customers_held = threading.Lock()
        self._restarts = 0
        with contextlib.ExitStack() as undo:
            files = task.files()
            undo.callback((broker := task.topology.start(kind, name)).stop)
            self.shop = shop = Shop(broker, task.cast, folder, files)
            undo.callback(shop.close)
            shop.dead_ends = task.dead_ends
            self.cluster = broker if isinstance(broker, Cluster) else None
            task.prepare(shop)
            self._restart_services()
            self._wait_for_services()
            task.trigger(shop)
            self._server_changes = ServerChanges(shop, with_files=task.trigger_restarts)
            self._server_changes.restore()
            undo.callback(self._save_server_changes)
            self._parts = undo.pop_all()
        shop.recent.clear()
        in_background("customers", self._customers)
        in_background("server changes", self._keep_server_changes)

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    @property
    def server(self) -> Any:
        """Today's primary, or a cluster's first node."""
        return self.shop.server

    @property
    def services(self) -> list[str]:
        return list(self.shop.services)

    def logs(self, service: str | None = None, lines: int = 8) -> str:
        """The last lines from one service or server, such as "mailer" or "node B", or from each."""
        if type(lines) is not int or lines < 1:
            raise LabError(f"lines= is a whole number from 1 up, not {lines!r}.")
        logs = {name: each.lines() for name, each in self.shop.services.items()}
        logs |= {name: each.logs().splitlines() for name, each in self.shop.servers.items()}
        everything = list(logs)
        logs.setdefault("server", self.server.logs().splitlines())
        names = [self._known(service, list(logs))] if service else everything
        return "\n\n".join("\n".join([f"== {name}", *logs[name][-lines:]]) for name in names)

    def restart(self, service: str) -> None:
        """Run a service's file again, with your changes."""
        with self._customers_held:
            self._require_running()
            chosen = self.shop.services[self._known(service, self.services)]
            if error := chosen.syntax_error():
                raise LabError(
                    f"{chosen.file.name} cannot be run, so nothing was restarted.\n{error}"
                )
            chosen.start()
            self._restarts += 1
        if eventually(lambda: not chosen.running, 1) and not self.shop.checked_since:
            raise LabError(f"{service} stopped as it started.\n{chosen.last_words()}")

    def health(self) -> Health:
        shop, now, rows = self.shop, time.monotonic(), {}
        for kind, names in self.task.work.items():
            sent = [
                each
                for when, each in list(shop.recent.get(kind, ()))
                if _SETTLING < now - when < WINDOW
            ]
            for name in names if sent else ():
                done = shop.services[name].done(kind)
                count = sum(
                    n
                    for each, n in done.items()
                    if each.isdigit() and int(sent[0]) <= int(each) <= int(sent[-1])
                )
                state = f"{count} done, of {len(sent)}"
                if not shop.services[name].running:
                    why = shop.services[name].last_words().splitlines()[-1:]
                    state = ": ".join(["stopped", *why])
                rows[f"{name}: {kind}s"] = (state, state == f"{len(sent)} done, of {len(sent)}")
        with contextlib.suppress(redis.RedisError):
            rows |= self.task.gauges(shop)
        return rows

    def judge(self) -> Verdict:
        with self._customers_held:
            self._require_running()
            self._save_server_changes()
            try:
                self.shop.checked_since = time.monotonic()
                self.shop.move_website()
                self._restart_services()
                verdict = self.task.judge(self.shop)
                if verdict.status == "passed":
                    return replace(verdict, post_mortem=self.task.explanation())
                if self._is_changed():
                    advice = " ".join(filter(None, [*sorted(self._refusals()), verdict.advice]))
                else:
                    advice = verdict.advice or self._about_shortcuts()
                return replace(
                    verdict,
                    advice=advice,
                    traceback=verdict.traceback or self._loops(),
                )
            except redis.RedisError as error:
                happened = f"The shop cannot use its broker: {error}"
                return Verdict(
                    self.task.name, "wrong", mistake="broker unusable", happened=happened
                )
            finally:
                self.shop.checked_since = None
                self.shop.recent.clear()

    def stop(self) -> None:
        self._stopped.set()
        with self._customers_held:
            self._parts.close()

    def _restart_services(self) -> None:
        self.shop.provision()
        with ThreadPoolExecutor(len(self.shop.services)) as pool:
            list(pool.map(Service.start, self.shop.services.values()))

    def _wait_for_services(self) -> None:
        """Until each has subscribed or, if it cannot, has said something."""
        deadline, wanted = time.monotonic() + START, {*SUBSCRIBERS, "dashboard"}
        while wanted and time.monotonic() < deadline:
            wanted -= {each["user"] for each in self.shop.clients() if "P" in each["flags"]}
            wanted -= {name for name in wanted if self.shop.services[name].lines()}
            time.sleep(0.05)

    def _customers(self) -> None:
        for tick in itertools.count():
            with self._customers_held, contextlib.suppress(redis.RedisError, OSError, LabError):
                if self.stopped:
                    return
                self.shop.move_website()
                if self.server.running:
                    if tick % 8 == 7 and "mailer" not in self.shop.admin.acl_users():
                        self.shop.provision()
                    self.task.traffic(self.shop, tick)
                for service in self.shop.services.values():
                    service.lines()  # keeps its log file short
            self._stopped.wait(0.25)

    def _keep_server_changes(self) -> None:
        while not self._stopped.wait(0.5):
            with self._customers_held:  # a check's own changes are not the learner's
                if not self.stopped:
                    self._save_server_changes()

    def _save_server_changes(self) -> None:
        # If a server is down, what was saved stands.
        with contextlib.suppress(redis.RedisError, FileNotFoundError):
            self._server_changes.save()

    def _is_changed(self) -> bool:
        """As of the start of the check, whose trigger may undo a setting."""
        files = {self.folder / f"{name}.py": file for name, file in self.task.files().items()}
        return bool(self._server_changes.saved) or any(
            not own.exists() or own.read_bytes() != first.read_bytes()
            for own, first in files.items()
        )

    def _refusals(self) -> set[str]:
        """A service that retries may never say that it lacks a right which its repair needs."""
        took = time.monotonic() - (self.shop.checked_since or 0)
        return {
            f"During the check, {name.replace('server', 'the server')} refused "
            f"`{entry['username']}` the command `{entry['object']}`, as its `ACL LOG` shows."
            for name, node in self.shop.servers.items()
            for words in node.call("ACL", "LOG")
            if (entry := dict(zip(words[::2], words[1::2], strict=True)))["reason"] == "command"
            and entry["username"] in self.shop.services
            and float(entry["age-seconds"]) < took
        }

    def _about_shortcuts(self) -> str:
        return "No file and no setting has changed yet. " + (
            "A restart clears a symptom only until its trigger comes again, and the check replays "
            "the trigger."
            if self._restarts
            else "If you have edited a service, save it."
        )

    def _loops(self) -> str:
        def nothing_runs() -> bool:
            before = sleeps(self.shop)
            time.sleep(0.03)
            return all(before.values()) and sleeps(self.shop) == before

        if nothing_runs():
            return ""
        work = self.shop.work()
        if eventually(nothing_runs, 0.4):
            return ""
        states = {name: self.shop.services[name].state() for name in self.shop.spinning(work)}
        return "\n\n".join(
            f"{name} keeps a processor busy, here:\n{state.stack}"
            for name, state in states.items()
            if state
        )

    def _require_running(self) -> None:
        if self.stopped:
            raise LabError(f'This incident has stopped. Start it again: lab.incident("{self.id}").')
        if not all(node.running for node in self.shop.servers.values()):
            raise LabError(
                f'A server is down. Start the incident again: lab.incident("{self.id}").'
            )

    def _known(self, name: str, among: list[str]) -> str:
        if name not in among:
            raise LabError(f"There is no service {name!r}. They are: {', '.join(among)}.")
        return name

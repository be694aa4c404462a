"""One incident while it runs: the broken shop, its traffic, and the check of a repair."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis

from lab.errors import LabError
from lab.grading.verdict import Failed, Verdict
from lab.outages import exhaustion, silences
from lab.outages.scenario import START, Health, Scenario
from lab.outages.server_changes import ServerChanges
from lab.outages.shop import SUBSCRIBERS, Cast, Shop, healthy_files
from lab.waiting import in_background

_KINDS = (kind for module in (exhaustion, silences) for kind in vars(module).values())
SCENARIOS: dict[str, type[Scenario]] = dict(
    sorted({kind.id: kind for kind in _KINDS if kind in Scenario.__subclasses__()}.items())
)

_WINDOW, _SETTLING = 8.0, 0.5
_WHO_DOES = {
    "order": ("checkout", *SUBSCRIBERS),
    "update": ("dashboard",),
    "basket": ("warehouse",),
}


class Outage:
    """`start_broker(on_cluster, settings)` makes its server or its cluster."""

    def __init__(
        self, kind: type[Scenario], seed: int, folder: Path, start_broker: Callable[..., Any]
    ) -> None:
        self.id, self.seed, self.folder = kind.id, seed, folder
        self.scenario = scenario = kind(Cast(seed))
        self.changed, self._stopped, self._calm = (
            threading.Event(),
            threading.Event(),
            threading.Lock(),
        )
        self._restarts = 0
        files = healthy_files()
        for name, edits in scenario.edits().items():
            for old, new in edits:
                assert old in files[name], old
                files[name] = files[name].replace(old, new)
        self._shop = shop = Shop(
            start_broker(kind.on_cluster, kind.settings), scenario.cast, folder, files
        )
        self.server = shop.server
        self.cluster = shop.broker if kind.on_cluster else None
        try:
            scenario.prepare(shop)
            self._restart_services()
            self._wait_for_services()
            self._server_changes = ServerChanges(shop)
            scenario.trigger(shop)
            self._server_changes.restore()
        except BaseException:
            shop.close()
            raise
        shop.recent.clear()
        in_background("customers", self._customers)
        in_background("server changes", self._keep_server_changes)

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    @property
    def services(self) -> list[str]:
        return list(self._shop.services)

    def text(self, template: str) -> str:
        return template.format_map(vars(self.scenario.cast))

    def logs(self, service: str | None = None, lines: int = 8) -> str:
        """The last lines from one service, or from each and from the server."""
        logs = {name: each.lines() for name, each in self._shop.services.items()}
        logs["server"] = self.server.logs().splitlines()
        names = [self._known(service, list(logs))] if service else logs
        return "\n\n".join("\n".join([f"== {name}", *logs[name][-lines:]]) for name in names)

    def restart(self, service: str) -> None:
        """Run a service's file again, with your changes."""
        with self._calm:
            self._require_running()
            self._shop.services[self._known(service, self.services)].start()
            self._restarts += 1

    def health(self) -> Health:
        shop, now, rows = self._shop, time.monotonic(), {}
        for kind, names in _WHO_DOES.items():
            sent = [
                each
                for when, each in list(shop.recent.get(kind, ()))
                if _SETTLING < now - when < _WINDOW
            ]
            for name in names if sent else ():
                done = shop.services[name].done(kind)
                count = sum(
                    n
                    for each, n in done.items()
                    if each.isdigit() and int(sent[0]) <= int(each) <= int(sent[-1])
                )
                state = (
                    f"{count} done, of {len(sent)}" if shop.services[name].running else "stopped"
                )
                rows[f"{name}: {kind}s"] = (state, state == f"{len(sent)} done, of {len(sent)}")
        with contextlib.suppress(redis.RedisError):
            rows |= self.scenario.gauges(shop)
        return rows

    def judge(self) -> Verdict:
        name = f"incident {self.id}"
        with self._calm:
            self._require_running()
            try:
                self._restart_services()
                self.scenario.check_limits_and_rights(self._shop)
                self.scenario.replay(self._shop)
            except Failed as failure:
                verdict = Verdict(name, "wrong", str(failure), failure.mistake, failure.timeline)
                return verdict.saying(self._about_shortcuts())
            except redis.RedisError as error:
                return Verdict(
                    name, "wrong", f"The shop cannot use its broker: {error}", "broker unusable"
                )
            finally:
                self._shop.recent.clear()
        return Verdict(name, "passed", "The trigger came again, and the shop came through.")

    def stop(self) -> None:
        self._save_server_changes()
        self._stopped.set()
        with self._calm:
            self._shop.close()
        self.changed.set()

    def _restart_services(self) -> None:
        self._shop.provision()
        for service in self._shop.services.values():
            service.start()

    def _wait_for_services(self) -> None:
        """Until each has subscribed or, if it cannot, has said something."""
        deadline, wanted = time.monotonic() + START, {*SUBSCRIBERS, "dashboard"}
        while wanted and time.monotonic() < deadline:
            for node in self._shop.nodes:
                with node.client() as client:
                    wanted -= {each["user"] for each in client.client_list(_type="pubsub")}
            wanted -= {name for name in wanted if self._shop.services[name].lines()}
            time.sleep(0.05)

    def _customers(self) -> None:
        for tick in itertools.count():
            with self._calm, contextlib.suppress(redis.RedisError, OSError, LabError):
                if self.stopped:
                    return
                if self.server.running:
                    if tick % 8 == 7 and "mailer" not in self._shop.admin.acl_users():
                        self._shop.provision()
                    self.scenario.traffic(self._shop, tick)
                for service in self._shop.services.values():
                    service.lines()  # keeps its log file short
            if tick % 4 == 0:
                self.changed.set()
            self._stopped.wait(0.25)

    def _keep_server_changes(self) -> None:
        while not self._stopped.wait(0.5):
            self._save_server_changes()

    def _save_server_changes(self) -> None:
        with contextlib.suppress(redis.RedisError):  # a server is down, and what was saved stands
            if not self.stopped:
                self._server_changes.save()

    def _about_shortcuts(self) -> list[str]:
        killed = "cmdstat_client|kill" in self._shop.admin.info("commandstats")
        if not (killed or self._restarts or self.server.logs().count("Ready to accept") > 1):
            return []
        return [
            "Think: Killing clients and restarting clear a symptom only until its trigger comes "
            "again, and the check replays the trigger."
        ]

    def _require_running(self) -> None:
        if self.stopped:
            raise LabError(f'This incident has stopped. Start it again: lab.incident("{self.id}").')
        if not all(node.running for node in self._shop.nodes):
            raise LabError(
                f'A server is down. Start the incident again: lab.incident("{self.id}").'
            )

    def _known(self, name: str, among: list[str]) -> str:
        if name not in among:
            raise LabError(f"There is no service {name!r}. They are: {', '.join(among)}.")
        return name

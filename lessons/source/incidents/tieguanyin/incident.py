import os
from pathlib import Path

from lab.files import write_whole
from lab.incidents import ARRIVAL, START, SUBSCRIBERS, Incident, PostMortem, Shop, fail, requirement
from lab.servers import Single


class RotatedCertificate(Incident):
    title = "One did not come back"
    brief = (
        "The network blinked last night, for the first time in weeks, and there have been no {job} "
        "since. Every other service recovered by itself."
    )
    difficulty = "medium"
    dead_ends = ("retrying",)
    hints = (
        "Make the {culprit} print the error that it catches. A restart hides that, so press Check "
        'to bring it back. The server has its own side: `lab.desk().incident.logs("server")`.',
        "The platform team changed the server's certificate, and the bundle of authorities with it. "
        "When does each service read that bundle?",
        "Give the {culprit}'s client `ssl_ca_certs=BUNDLE`, as the others have. redis-py reads that "
        "file at each connection.",
    )
    post_mortem = PostMortem(
        cause=(
            "The {culprit} took the trusted authorities once, when it started. The server's "
            "certificate later came from a new one, which harmed no open connection and refused "
            "the next."
        ),
        evidence=(
            "The server logged `unknown ca` twice a second, and the error that the {culprit} hid "
            "was `CERTIFICATE_VERIFY_FAILED`. It was in neither `CLIENT LIST` nor `ACL LOG`."
        ),
        repair=(
            "Read the bundle at each connection, and keep verifying. After a rotation, reconnect "
            "one client on purpose, while somebody is watching."
        ),
        alert=("`PUBSUB NUMSUB` below the number of services, and failed handshakes in the log."),
    )
    topology = Single(tls=True)
    trigger_reconnects = True

    def services(self) -> dict[str, str]:
        return {
            "checkout": "checkout.py",
            "dashboard": "dashboard.py",
            **dict.fromkeys(SUBSCRIBERS, "subscriber.py"),
            self.cast.culprit: ("reads_once.py", "own_copy.py")[self.seed % 2],
        }

    def prepare(self, shop: Shop) -> None:
        self._bundle = Path(shop.server.ca_file).with_name("bundle.pem")
        self._trust(shop.server.ca_file)
        shop.server.ca_file = str(self._bundle)
        for service in shop.services.values():
            # Without the system's own authorities, which are slow to load for each connection.
            service.environment |= {"CA_BUNDLE": str(self._bundle), "SSL_CERT_FILE": os.devnull}

    def trigger(self, shop: Shop) -> None:
        self._rotate(shop)
        for name in shop.services:
            shop.server.call("CLIENT", "KILL", "USER", name)
        shop.wait_for_dashboard()

    @requirement("impostors are refused")
    def impostors_are_refused(self, shop: Shop) -> None:
        """One service at a time, since the server's log does not say whose handshake failed."""
        for name, first in self.files().items():
            edited = shop.services[name].file.read_bytes() != first.read_bytes()
            if edited or name == self.cast.culprit:
                self._show_impostors(shop, name)
                shop.wait_for_dashboard()
                for late in shop.reaches(shop.order, "order", ["checkout", *SUBSCRIBERS], START):
                    shop.blame(late, f"{START:g} s after an impostor had gone, it did no order.")
                shop.catch_checkout_up()  # an order that waits would bring a refusal of its own

    def _show_impostors(self, shop: Shop, name: str) -> None:
        try:
            shop.server.rotate_certificate(trusted=False)
            self._expect_refusal(shop, name, "that no trusted authority had signed")
            self._trust(shop.server.rotate_certificate(trusted=False, hosts=("other.test",)))
            self._expect_refusal(shop, name, "that was made out to another host")
        finally:
            self._rotate(shop)

    def _expect_refusal(self, shop: Shop, name: str, which: str) -> None:
        """Two refusals are awaited, as a service might lower its guard after the first."""

        def refusals() -> set[str]:
            return {line for line in shop.server.logs().splitlines() if "Error accepting" in line}

        def is_in() -> bool:
            return any(row["user"] == name for row in shop.clients())

        before = refusals()
        shop.server.call("CLIENT", "KILL", "USER", name)
        for _ in range(2 if name == "checkout" else 0):  # it connects only for an order
            shop.order()
        shop.wait(lambda: is_in() or len(refusals() - before) >= 2, ARRIVAL)
        if is_in():
            fail(
                "impostor trusted",
                f"The server showed a certificate {which}, and `{name}` sent it its password.",
                advice="Anyone on the way to the broker could do the same, and then read or forge "
                "orders. Keep both checks: of the authority, and of the host's name.",
            )

    def _rotate(self, shop: Shop) -> None:
        self._trust(shop.server.rotate_certificate(trusted=False))

    def _trust(self, authority: str) -> None:
        write_whole(self._bundle, Path(authority).read_bytes())

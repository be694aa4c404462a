from lab.incidents import SUBSCRIBERS, Incident, PostMortem, Shop, fail, requirement


class NoChannelRights(Incident):
    title = "It runs, and does nothing"
    brief = "Since last night's maintenance there have been no {job}. Nobody has touched the code."
    difficulty = "easy"
    dead_ends = ("retrying",)
    hints = (
        "Read the {culprit}'s log. What is it hiding?",
        "The server keeps its own record of what it refused: `ACL LOG`.",
        "`ACL GETUSER {culprit}` shows no channels. Grant the ones that it needs, with a `&` rule.",
    )
    post_mortem = PostMortem(
        cause=("The {culprit}'s user could run `SUBSCRIBE`, but had no rights to any channel."),
        evidence=(
            "`ACL LOG` gave the reason `channel`. The service caught the error and did not print it."
        ),
        repair=("`ACL SETUSER {culprit} &{env}:orders:*`, and log the errors that you catch."),
        alert=("Any rise in `acl_access_denied_channel`, in `INFO`."),
    )

    def prepare(self, shop: Shop) -> None:
        for name in SUBSCRIBERS:
            channels = (
                "resetchannels" if name == self.cast.culprit else f"&{self.cast.env}:orders:*"
            )
            shop.rights[name] = ("~*", channels, "+@all", "-@dangerous")

    @requirement("only its own channels")
    def only_its_own_channels(self, shop: Shop) -> None:
        env = self.cast.env
        others = {
            "bank:card-payments": "card payments",
            f"{env}:payments:paid": "card payments",
            f"{env}:tracking:1001:status": "a customer's parcel",
            f"{env}:fraud:1001": "the fraud team",
            f"{env}:photos": "every photo",
            "staging:orders:paid": "another shop's orders",
        }
        for name in SUBSCRIBERS:
            for channel, what in others.items():
                if shop.allows(name, f"SUBSCRIBE {channel}"):
                    fail(
                        "too many rights",
                        f"`{name}` can now listen to {what}, on `{channel}`.",
                        advice="Grant only this shop's orders.",
                    )

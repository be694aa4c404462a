from lab.testing import Right, Wrong

_KILL = "admin.client_kill_filter(user=name)"

ANSWERS = {
    "create_publisher": [
        Right("""
            async def create_publisher(admin, name, password):
                await admin.acl_deluser(name)
                await admin.acl_setuser(
                    name, enabled=True, passwords=["+" + password],
                    commands=["+ping", "+publish"], channels=["orders:*"],
                )
        """),
        Wrong("logs in with its password", says="Add the rule `on`", change={'"on", ': ""}),
        Wrong(
            "logs in with its password",
            says="Another password",
            change={'f">{password}"': '"nopass"'},
        ),
        Wrong(
            "may publish orders, and ping", says="`~` is for keys", change={"&orders": "~orders"}
        ),
        Wrong("may publish orders, and ping", says="`+ping`", change={', "+ping"': ""}),
        Wrong("has no other channel", says="colon included", change={"orders:*": "orders*"}),
        Wrong("has no other channel", says="PUBLISH health", change={'"on"': '"on", "&health"'}),
        Wrong(
            "has no other command",
            says="psubscribe",
            change={'"+publish"': '"+@pubsub", "-subscribe"'},
        ),
        Wrong("loses any earlier rights", says="clears the past", change={'"reset", ': ""}),
        Wrong(
            "loses any earlier rights",
            says="'get'",
            change={'"reset"': '"resetpass", "resetkeys", "resetchannels", "-@all"'},
        ),
    ],
    "create_tenant": [
        Right("""
            def create_tenant(admin, t, password):
                rules = f"on &{t}:* ~{t}:* +@pubsub -pubsub +@string +ping".split()
                admin.execute_command("ACL SETUSER", t, *rules, ">" + password)
        """),
        Right(change={"get set": "get set del expire xread client|setinfo @transaction"}),
        Wrong("logs in with its password", change={">{password}": ">{tenant}"}),
        Wrong("may use its own channels", says="`+punsubscribe`", change={" punsubscribe": ""}),
        Wrong("may use its own keys, and ping", change={"~{tenant}": "%R~{tenant}"}),
        Wrong("has no other channels or keys", says="cache:x", change={'"on"': '"on", "~cache:*"'}),
        Wrong(
            "has no other channels or keys",
            says="colon included",
            change={"~{tenant}:*": "~{tenant}*"},
        ),
        Wrong(
            "has no command that sees other tenants",
            says="pubsub|channels",
            change={"publish subscribe": "@pubsub subscribe"},
        ),
        Wrong(
            "has no command that sees other tenants",
            says="client|tracking",
            change={"ping": "ping info client|tracking"},
        ),
    ],
    "revoke": [
        Right("""
            def revoke(admin, name):
                admin.acl_setuser(name, enabled=False)
                for each in admin.client_list():
                    if each["user"] == name:
                        admin.client_kill(each["addr"])
        """),
        Right("""
            async def revoke(admin, name):
                await admin.pipeline().client_kill_filter(user=name).acl_setuser(name).execute()
        """),
        Wrong("stops delivery at once", says="not checked again", change={_KILL: ""}),
        Wrong("refuses new logins", change={'"off"': '"on"'}),
        Wrong(
            "refuses new logins",
            says="no connection",
            change={"admin.execute": "if name in str(admin.client_list()): admin.execute"},
        ),
        Wrong("disturbs nobody else", says="Kill by user", change={"user=name": '_type="pubsub"'}),
        Wrong("leaves it no connection", change={"user=name": 'user=name, _type="pubsub"'}),
        Wrong("can be undone with on", source="def revoke(admin, name): admin.acl_deluser(name)"),
        Wrong("can be undone with on", says="passwords", change={'"off"': '"off", "resetpass"'}),
        Wrong(
            "outruns a client that reconnects",
            says="Lock the door",
            change={_KILL: "", "admin.execute": f"{_KILL}; admin.execute"},
        ),
        Wrong(
            "outruns a client that reconnects",
            mistake="still connected",
            change={
                "user=name": 'user=name, _type="pubsub"',
                "admin.execute": f"{_KILL}; admin.execute",
            },
        ),
    ],
}

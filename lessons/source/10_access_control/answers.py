from lab.testing import Right, Wrong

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
        Wrong(
            "grants only publishing",
            mistake="too little",
            says="`~` is for keys",
            change={"&orders": "~orders"},
        ),
        Wrong(
            "grants only publishing",
            mistake="too much",
            says="includes subscribing",
            change={"+publish": "+@pubsub"},
        ),
        Wrong(
            "grants only publishing",
            mistake="login wrong",
            says="clears the past",
            change={'"reset", ': '"resetchannels", '},
        ),
    ],
    "create_tenant": [
        Right("""
            def create_tenant(admin, t, password):
                rules = f"on &{t}:* ~{t}:* +@pubsub -pubsub +@string +ping".split()
                admin.execute_command("ACL SETUSER", t, *rules, ">" + password)
        """),
        Wrong(
            "keeps tenants apart",
            mistake="too much",
            says="colon included",
            change={"~{tenant}:*": "~{tenant}*"},
        ),
        Wrong(
            "keeps tenants apart",
            mistake="too much",
            says="one by one",
            change={"publish subscribe": "@pubsub subscribe"},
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
        Wrong(
            "stops delivery for good",
            mistake="still listening",
            says="not checked again",
            change={"admin.client_kill_filter(user=name)": ""},
        ),
        Wrong(
            "stops delivery for good",
            mistake="came back",
            says="Lock the door",
            source="""
            def revoke(admin, name):
                admin.client_kill_filter(user=name)
                admin.acl_setuser(name, enabled=False)
            """,
        ),
        Wrong(
            "stops delivery for good",
            mistake="still connected",
            says="every connection",
            change={"user=name": 'user=name, _type="pubsub"'},
        ),
        Wrong(
            "stops delivery for good",
            mistake="killed others",
            says="Kill by user",
            change={"user=name": '_type="pubsub"'},
        ),
        Wrong(
            "stops delivery for good",
            mistake="rules lost",
            says="can undo",
            source="def revoke(admin, name): admin.acl_deluser(name)",
        ),
    ],
}

from answers import Right, Wrong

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
        Wrong("too little", "`~` is for keys", "&orders", "~orders"),
        Wrong("too much", "includes subscribing", "+publish", "+@pubsub"),
        Wrong("login wrong", "clears the past", '"reset", ', '"resetchannels", '),
    ],
    "create_tenant": [
        Right("""
            def create_tenant(admin, t, password):
                rules = f"on &{t}:* ~{t}:* +@pubsub -pubsub +@string +ping".split()
                admin.execute_command("ACL SETUSER", t, *rules, ">" + password)
        """),
        Wrong("too much", "colon included", "~{tenant}:*", "~{tenant}*"),
        Wrong("too much", "one by one", "publish subscribe", "@pubsub subscribe"),
    ],
    "revoke": [
        Right("""
            def revoke(admin, name):
                admin.acl_setuser(name, enabled=False)
                for each in admin.client_list():
                    if each["user"] == name:
                        admin.client_kill(each["addr"])
        """),
        Wrong("still listening", "not checked again", "admin.client_kill_filter(user=name)", ""),
        Wrong(
            "came back",
            "Lock the door",
            """
            def revoke(admin, name):
                admin.client_kill_filter(user=name)
                admin.acl_setuser(name, enabled=False)
            """,
        ),
        Wrong("still connected", "every connection", "user=name", 'user=name, _type="pubsub"'),
        Wrong("killed others", "Kill by user", "user=name", '_type="pubsub"'),
        Wrong("rules lost", "can undo", "def revoke(admin, name): admin.acl_deluser(name)"),
    ],
}

from lab.testing import Right, Wrong

ANSWERS = {
    "diagnose": [
        Right("""
            async def diagnose(client, channel):
                info, found = await client.info("all"), []
                config = await client.config_get("client-output*")
                if not (await client.pubsub_channels(channel) or info["pubsub_patterns"]):
                    found.append("nobody listens")
                for each in await client.client_list():
                    if "P" in each["flags"] and int(each["omem"]) > 10**6:
                        found.append("slow subscriber")
                found += ["no buffer limit"] * ("pubsub 0 " in str(config))
                found += ["subscribers dropped"] * info["client_output_buffer_limit_disconnections"]
                found += ["channel refused"] * info["acl_access_denied_channel"]
                found += ["nearly full"] * (info["connected_clients"] / info["maxclients"] > 0.8)
                return found + ["too many patterns"] * (info["pubsub_patterns"] > 1000)
        """),
        Wrong(
            "finds each fault",
            mistake="false alarm",
            says="ignores patterns",
            change={" and not patterns": ""},
        ),
        Wrong(
            "finds each fault",
            mistake="false alarm",
            says="`reason`",
            change={'entry["reason"] == "channel"': "entry"},
        ),
        Wrong(
            "finds each fault",
            mistake="not read-only",
            says="real subscribers",
            change={"pubsub_numsub(channel)[0][1]": 'publish(channel, "")'},
        ),
    ]
}

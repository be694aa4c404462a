"""The incident room: a small running shop, twelve ways to break it, and the judging of repairs."""

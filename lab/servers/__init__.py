"""Real servers: fetching them, starting them, and making sure that they go away."""

"""Real servers: fetching them, starting them in a topology, and making sure that they go away."""

from lab.servers.topology import Clustered, Single

__all__ = ["Clustered", "Single"]

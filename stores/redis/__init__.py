"""The shared store: a Redis server, a Sentinel group or a Redis Cluster."""

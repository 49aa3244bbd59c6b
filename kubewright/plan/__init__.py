"""What the controllers would do to a cluster, worked out without changing it."""

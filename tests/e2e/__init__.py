"""Real pods on a real node. Run with `make test-e2e`."""

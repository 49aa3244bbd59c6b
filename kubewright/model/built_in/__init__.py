"""The models of the `kubernetes` package. Nothing here imports it, so only a project that uses one pays."""

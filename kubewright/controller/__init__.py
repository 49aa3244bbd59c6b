"""The reconcile loop, and what a reconcile can do."""

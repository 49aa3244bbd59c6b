"""Watched copies of the cluster, and typed reads from them."""

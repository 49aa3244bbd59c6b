"""Typed objects and their wire form. Nothing here talks to a cluster."""

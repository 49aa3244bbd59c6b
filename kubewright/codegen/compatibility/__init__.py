"""Finds the changes to CRDs that break stored objects or clients."""

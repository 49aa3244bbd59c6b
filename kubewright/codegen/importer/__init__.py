"""Turns CRDs into models that compile back to them."""

"""Defaulting, validation and conversion, as the API server calls them."""

"""The process that runs a project."""

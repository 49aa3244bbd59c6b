"""The PROJECT file, and the classes that it registers."""

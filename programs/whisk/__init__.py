"""What runs in an installation's pods. Each program may be run again at any time, with the same result.

The Python ones run in the manager's image, where this package has another name: imports are relative.
"""

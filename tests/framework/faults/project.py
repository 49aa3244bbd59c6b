"""A project on disk, for the tests that run a manager as a process."""

from tests.framework.cli.folder import Folder

PROJECT = """
    version: "3"
    projectName: test
    resources:
    - {group: test, domain: kubewright.io, version: v1, kind: Widget, external: true, controller: true}
"""


def write_project(path, controller):
    """`controller` is the source of its one controller, for Widgets."""
    folder = Folder(path)
    folder.write("PROJECT", PROJECT)
    folder.write("controllers/__init__.py", "")
    folder.write("controllers/test/widget.py", controller)

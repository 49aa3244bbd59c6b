"""The public Python API of a checkout, as griffe reads it from the source."""

import griffe

PACKAGES = ("kubewright", "kubewright.testing")
HANDED_OUT = ("Cause", "Definition", "Fault", "Issued", "OwnerReference", "Request")
"""Not exported, but programs get them from what is. `Definition` holds a Resource's class arguments."""
MADE_BY_THE_FRAMEWORK = ("AdmissionResult", "Context", "PassResult", "Reader", "Review", "TaskContext")
"""Programs are handed these, and do not make them, so their constructors are not public."""


def public_api(root):
    """Each public function, class and constant, by the name under which programs know it."""
    package = griffe.load("kubewright", search_paths=[root], allow_inspection=False, try_relative_path=False)
    api = {}
    for path in PACKAGES:
        module = package.modules_collection[path]
        for name in module.exports:
            api[f"{path}.{name}"] = module[name].final_target
    for cls in _classes(package):
        if cls.name in HANDED_OUT:
            api[cls.name] = cls
        if cls.name in MADE_BY_THE_FRAMEWORK:
            cls.del_member("__init__")
    return api


def _classes(module):
    for member in module.members.values():
        if member.is_alias:
            continue
        if member.is_module:
            yield from _classes(member)
        elif member.is_class:
            yield member


def public_members(cls):
    """Methods, class attributes, instance attributes and the constructor, inherited ones too."""
    for name, member in cls.all_members.items():
        if not name.startswith("_") or name in ("__init__", "__init_subclass__", "__call__"):
            yield name, member.final_target if member.is_alias else member


def breaking_changes(old, new):
    """What would stop a program that was written against `old`, one line for each change."""
    found = [f"{name}: removed" for name in old.keys() - new.keys()]
    for name in old.keys() & new.keys():
        # griffe compares the members of two objects, so each side is put in a module of its own.
        before, after = griffe.Module("api"), griffe.Module("api")
        before.members["it"], after.members["it"] = old[name], new[name]
        old[name].public = True
        for change in griffe.find_breaking_changes(before, after):
            if not _is_harmless(change):
                subject = getattr(change.old_value, "name", change.obj.name)
                found.append(f"{name}: {subject}: {change.kind.value} ({change.obj.path})")
    return sorted(found)


def _is_harmless(change):
    if change.kind is griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE:
        # A class attribute's value is a default. How a constructor computes an attribute is its own affair.
        return "class-attribute" not in change.obj.labels and change.obj.parent.is_class
    if change.kind is griffe.BreakageKind.CLASS_REMOVED_BASE:
        # The base has only moved to another private module, or further up.
        kept = {base.name for base in change.obj.mro()}
        kept |= {str(built_in) for base in change.obj.mro() for built_in in base.bases}
        return all(str(base) in kept for base in change.old_value)
    return False

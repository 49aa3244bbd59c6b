"""The labels by which OpenStack's backup tooling finds the kinds that it saves."""


def backup_labels(restore_order: int, category: str = "dataplane") -> dict[str, str]:
    return {
        "backup.openstack.org/category": category,
        "backup.openstack.org/restore": "true",
        "backup.openstack.org/restore-order": str(restore_order),
    }

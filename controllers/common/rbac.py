"""The ServiceAccount, Role and RoleBinding that an OpenStack kind gives its pods."""

from collections.abc import Sequence

from controllers.common.conditions import step
from controllers.common.kinds import RBAC, ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from kubewright import Context, Json, Permission

RBAC_KINDS = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING)
RBAC_CONDITIONS = ("ServiceAccountReady", "RoleReady", "RoleBindingReady")
USE_NONROOT_SCC = Permission("security.openshift.io", ["securitycontextconstraints"], ["use"], ["nonroot-v2"])


def policy_rules(permissions: Sequence[Permission]) -> list[Json]:
    return [
        {
            "apiGroups": [each.group],
            "resources": each.resources,
            "verbs": each.verbs,
            "resourceNames": each.names or None,
        }
        for each in permissions
    ]


def granting(role: str, account: str, namespace: str, *, kind: str = "Role") -> Json:
    """The content of a binding that gives one ServiceAccount a role."""
    return {
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }


async def apply_rbac(ctx: Context, name: str, namespace: str, grants: Sequence[Permission]) -> None:
    """The manager can grant only what it holds, so list `grants` in the controller's `permissions` too."""
    with step(ctx, "ServiceAccountReady"):
        await ctx.apply(SERVICE_ACCOUNT.new(name))
    with step(ctx, "RoleReady"):
        await ctx.apply(ROLE.new(f"{name}-role", rules=policy_rules(grants)))
    with step(ctx, "RoleBindingReady"):
        binding = ROLE_BINDING.new(f"{name}-rolebinding") | granting(f"{name}-role", name, namespace)
        await ctx.apply(binding, recreate=True)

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


async def apply_rbac(ctx: Context, name: str, namespace: str, grants: Sequence[Permission]) -> None:
    """The manager can grant only what it holds, so list `grants` in the controller's `permissions` too."""
    with step(ctx, "ServiceAccountReady"):
        await ctx.apply(SERVICE_ACCOUNT.new(name))
    with step(ctx, "RoleReady"):
        await ctx.apply(ROLE.new(f"{name}-role", rules=policy_rules(grants)))
    with step(ctx, "RoleBindingReady"):
        role = {"apiGroup": RBAC, "kind": "Role", "name": f"{name}-role"}
        account = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
        await ctx.apply(
            ROLE_BINDING.new(f"{name}-rolebinding", roleRef=role, subjects=[account]), recreate=True
        )

"""The cluster's one ACME issuer, which all installations share."""

from apis.whisk.v1.whisk import Whisk
from controllers.whisk.kinds import CLUSTER_ISSUER
from controllers.whisk.routing import ISSUER
from controllers.whisk.site import Component, Published, Site
from kubewright import ALL_NAMESPACES, Context, Json, Keep, oldest_first

_MADE_HERE = "whisks.nuvolaris.org/shared"


def _issuer(site: Site) -> Json:
    acme = {
        "server": site.spec.tls.acme_server_url,
        "email": site.spec.tls.acme_registered_email,
        "privateKeySecretRef": {"name": "nuvolaris-letsencrypt-secret"},
        "solvers": [{"http01": {"ingress": {"class": site.cluster.ingress_class}}}],
    }
    return CLUSTER_ISSUER.new(ISSUER, annotations={_MADE_HERE: "true"}, spec={"acme": acme})


async def deploy(site: Site, ctx: Context) -> Published:
    """Somebody else's issuer is used as it is. Ours has the settings of its oldest user."""
    existing = await ctx.get(CLUSTER_ISSUER, ISSUER)
    if not existing or _MADE_HERE in existing["metadata"].get("annotations", ()):
        everyone = await ctx.list(Whisk, namespace=ALL_NAMESPACES)
        users = [site.whisk, *(each for each in everyone if each.status.states.get("tls", "off") != "off")]
        oldest = oldest_first(users)[0]
        await ctx.apply(_issuer(site), keep=Keep.SHARED, once=oldest.namespace != site.namespace)
    return {}


COMPONENT = Component("tls", deploy, when=lambda site: site.has_tls and site.flavour != "openshift")

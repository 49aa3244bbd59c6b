from kubewright import Context, Controller, Json, Kind, Terminal, Waiting, rolled_out, secret_data

from apis.web.v1.website import Website
from controllers.web import dns

DEPLOYMENT = Kind("apps/v1", "Deployment")
SERVICE = Kind("v1", "Service")
SECRET = Kind("v1", "Secret")


class WebsiteController(Controller[Website]):
    supports_dry_run = True
    owns = (DEPLOYMENT, SERVICE)
    edits = (SECRET,)
    resync = 600  # nothing watches the provider, so this is how soon a changed record is repaired

    async def reconcile(self, website: Website, ctx: Context) -> None:
        workload = await ctx.apply(deployment(website))
        balancer = await ctx.apply(service(website))

        with ctx.step("Published"):
            secret = await ctx.require(SECRET, website.spec.dns.token_secret)
            if not (ingress := balancer["status"]["loadBalancer"].get("ingress")):
                raise Waiting("the load balancer has no address yet")
            address = ingress[0].get("ip") or ingress[0]["hostname"]
            ttl = int(website.spec.dns.ttl.total_seconds())
            record = {"host": website.spec.host, "target": address, "ttl": ttl}
            bearer = token(secret)
            # Removing the record will take the token, also when the whole namespace is being deleted.
            await ctx.add_finalizer(secret, hold(website))
            await dns.ensure(ctx, bearer, record_id(website), record)
            website.status.address = address

        with ctx.step("Available"):
            if not rolled_out(workload):
                raise Waiting("the pods are not ready yet")

    async def finalize(self, website: Website, ctx: Context) -> None:
        secret = await ctx.get(SECRET, website.spec.dns.token_secret, live=True)
        if secret and hold(website) in secret["metadata"].get("finalizers", []):  # else there is no record
            await dns.remove(ctx, token(secret), record_id(website))
            await ctx.remove_finalizer(secret, hold(website))


def record_id(website: Website) -> str:
    """It follows from the object alone, so no crash can lose track of the record."""
    return f"{website.namespace}.{website.name}"


def hold(website: Website) -> str:
    return f"web.example.com/{website.name}"


def token(secret: Json) -> str:
    if not (value := secret_data(secret).get("token")):
        raise Terminal(f"the Secret {secret['metadata']['name']} has no key `token`", reason="NoToken")
    return value.decode().strip()


def labels(website: Website) -> dict[str, str]:
    return {"web.example.com/website": website.name}


def deployment(website: Website) -> Json:
    pod = {
        "metadata": {"labels": labels(website)},
        "spec": {"containers": [{"name": "web", "image": website.spec.image}]},
    }
    spec = {"replicas": website.spec.replicas, "selector": {"matchLabels": labels(website)}, "template": pod}
    return DEPLOYMENT.new(website.name, spec=spec)


def service(website: Website) -> Json:
    spec = {"type": "LoadBalancer", "selector": labels(website), "ports": [{"port": 80, "targetPort": 8080}]}
    return SERVICE.new(website.name, spec=spec)

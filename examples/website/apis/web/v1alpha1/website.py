from kubewright import Model, Resource, omitempty
from pydantic import Field

from apis.web.v1.website import WebsiteStatus


class WebsiteSpec(Model):
    image: str
    host: str = omitempty("")
    token_secret: str = Field(min_length=1)
    ttl_seconds: int = 300


class Website(Resource[WebsiteSpec, WebsiteStatus], api_version="web.example.com/v1alpha1", kstatus=True):
    """The first form of a Website: its DNS settings are flat, and it has no `replicas`."""

    spec: WebsiteSpec

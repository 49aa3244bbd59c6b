from kubewright import Settings


class WebSettings(Settings):
    dns_api_url: str
    """The address of the DNS provider's API."""

"""Finds the networks and subnets that an IPSet names."""

from apis.network.v1beta1.netconfig import NetConfig, Network, Subnet


class Places:
    """A NetConfig's networks and subnets by name, in any case. Of two with one name, the first counts."""

    def __init__(self, config: NetConfig) -> None:
        self.config_name = config.name
        self._networks: dict[str, Network] = {}
        for network in config.spec.networks:
            self._networks.setdefault(network.name.lower(), network)
        self._subnets: dict[tuple[str, str], Subnet] = {}
        for name, network in self._networks.items():
            for subnet in network.subnets:
                self._subnets.setdefault((name, subnet.name.lower()), subnet)

    def network(self, name: str) -> Network | None:
        return self._networks.get(name.lower())

    def subnet(self, network: str, name: str) -> Subnet | None:
        return self._subnets.get((network.lower(), name.lower()))

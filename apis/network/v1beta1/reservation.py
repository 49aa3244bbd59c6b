from collections.abc import Iterable, Iterator

from apis.common.backup import backup_labels
from apis.network.addresses import Address, parse_address
from apis.network.v1beta1.types import API_VERSION, Name
from kubewright import AtomicMap, Column, Model, Resource, omitempty


class ObjectReference(Model, markers=[AtomicMap]):
    """The IPSet that the addresses were granted to."""

    api_version: str | None = None
    """Not used."""
    field_path: str | None = None
    """Not used."""
    kind: str | None = None
    """Not used."""
    name: str | None = None
    """Its name, which is also the Reservation's."""
    namespace: str | None = None
    """Its namespace."""
    resource_version: str | None = None
    """Not used."""
    uid: str | None = None
    """Its uid."""


class Grant(Model):
    """One address that is held."""

    network: Name
    """The network's name."""
    subnet: Name
    """The subnet's name."""
    address: str
    """The address, without a prefix length."""


class ReservationSpec(Model):
    """The addresses that are held, and for whom."""

    ip_set_ref: ObjectReference
    reservation: dict[str, Grant]
    """By the network's name, whose case does not matter."""

    def grants(self, networks: Iterable[str]) -> dict[str, Grant]:
        """The grant of each of these networks that has one. A key in the same case comes first."""
        any_case: dict[str, Grant] = {}
        for network, grant in self.reservation.items():
            any_case.setdefault(network.lower(), grant)
        return {
            network: self.reservation.get(network) or any_case[network.lower()]
            for network in networks
            if network.lower() in any_case
        }

    def addresses(self) -> Iterator[tuple[str, Address]]:
        """Each address by value, with its network in lower case."""
        for network, grant in self.reservation.items():
            if (address := parse_address(grant.address)) is not None:
                yield network.lower(), address


class Duplicate(Model):
    """An address that other Reservations hold too."""

    network: str
    """The network's name, in lower case."""
    address: str
    """The address."""
    also_held_by: list[str]
    """The other Reservations."""


class ReservationStatus(Model):
    """What a person may want to put right. Nothing is ever freed because of it."""

    ip_set_exists: bool | None = None
    """Whether there is an IPSet of the same name."""
    duplicates: list[Duplicate] = omitempty(list)
    """Addresses that are held twice."""


class Reservation(
    Resource[ReservationSpec, ReservationStatus],
    api_version=API_VERSION,
    columns=[Column("Reservation", ".spec.reservation", description="The addresses that are held")],
    labels=backup_labels(30),
):
    """The lasting record of the addresses that an IPSet was granted."""

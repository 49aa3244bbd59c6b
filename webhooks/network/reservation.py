from apis.network.v1beta1.reservation import Reservation
from kubewright import Webhook


class ReservationWebhook(Webhook[Reservation]):
    """Admits everything: a restore brings Reservations back before their IPSets, whatever they hold."""

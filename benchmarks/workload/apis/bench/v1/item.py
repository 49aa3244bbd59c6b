from kubewright import Conditions, Model, Resource, omitempty


class ItemSpec(Model):
    revision: int = 0
    settings: dict[str, str]
    secret_name: str = omitempty("")


class ItemStatus(Model):
    observed_generation: int = omitempty(0)
    conditions: Conditions = omitempty(list)


class Item(Resource[ItemSpec, ItemStatus], api_version="bench.kubewright.io/v1"):
    """Has one ConfigMap, which holds its settings."""

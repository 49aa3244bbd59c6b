from kubewright import Settings
from pydantic import Field


class PostgresSettings(Settings):
    check_seconds: float = Field(default=2, gt=0)
    """The pause between two looks at every database."""

"""What the operator allows an NFSProvisioner."""

from typing import Annotated

from pydantic import field_validator
from pydantic_settings import NoDecode

from kubewright import Settings


class NFSSettings(Settings):
    nfs_allowed_host_paths: Annotated[list[str], NoDecode] = []
    """Directories, with colons, that an NFSProvisioner's `hostPathDir` must be in. Unset, any will do."""

    @field_validator("nfs_allowed_host_paths", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [folder for folder in value.split(":") if folder] if isinstance(value, str) else value

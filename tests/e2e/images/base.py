"""The sandbox, the manager, a client to run Python in, and memcached."""

import json
import re
import tomllib

from tests.e2e.images.build import PYTHON, Image
from tests.support import ROOT

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
_DOCKERFILE = dict(re.findall(r"^(USER|ENTRYPOINT) (.*)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE))


def _requirements(extra):
    for requirement in _PROJECT["optional-dependencies"][extra]:
        own = re.fullmatch(r"kubewright\[(.*)\]", requirement)
        yield from (
            [each for name in own[1].split(",") for each in _requirements(name)] if own else [requirement]
        )


PAUSE = Image("pause", config={"Entrypoint": ["sleep", "infinity"]})
CLIENT = Image("client", conda=(PYTHON,), config={"Entrypoint": ["sleep", "infinity"]})
MEMCACHED = Image("memcached", debian=("memcached",))
MANAGER = Image(
    "manager",
    conda=(PYTHON,),
    pip=(*_PROJECT["dependencies"], *_requirements("kinds"), *_requirements("otel")),
    wheel=True,
    config={"User": _DOCKERFILE["USER"], "Entrypoint": json.loads(_DOCKERFILE["ENTRYPOINT"])},
)

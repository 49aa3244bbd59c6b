"""The sandbox, the manager, a client to run Python in, and memcached."""

from tests.e2e.images.build import PYTHON, Image
from tests.e2e.images.buildah import BuiltImage
from tests.support import ROOT

PAUSE = Image("pause", config={"Entrypoint": ["sleep", "infinity"]})
CLIENT = Image("client", conda=(PYTHON,), config={"Entrypoint": ["sleep", "infinity"]})
MEMCACHED = Image("memcached", debian=("memcached",))
MANAGER = BuiltImage("manager", lambda: ROOT)

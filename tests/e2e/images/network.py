from tests.e2e.images.build import Image

# dnsmasq looks up its default user, even when it has no privileges to drop.
DNSMASQ = Image(
    "dnsmasq",
    debian=("dnsmasq-base",),
    files={"/etc/passwd": "nobody:x:65534:65534::/:/bin/false\n", "/etc/group": "nogroup:x:65534:\n"},
)
DIG = Image("dig", debian=("bind9-dnsutils",))

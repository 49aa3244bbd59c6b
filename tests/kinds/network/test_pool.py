"""The allocator against a model that expands every range."""

import tracemalloc
from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apis.network.v1beta1.ipset import IPSet
from apis.network.v1beta1.netconfig import NetConfig, Subnet
from apis.network.v1beta1.reservation import Reservation, ReservationSpec
from controllers.network.grants import new_grants
from controllers.network.ledger import Ledger
from controllers.network.pool import Pool, Unavailable
from tests.kinds.network.objects import entry, ipset, netconfig, network, subnet, subnet6

# Each window of 24 addresses straddles an edge: a .0 or :0, or the broadcast address.
WINDOWS = [("10.0.0.0/23", "10.0.0.244"), ("10.0.0.0/23", "10.0.1.232"), ("fd00::/64", "fd00::fff4")]


@st.composite
def subnets(draw):
    cidr, first = draw(st.sampled_from(WINDOWS))
    addresses = st.integers(0, 23).map(lambda offset: ip_address(first) + offset)
    spans = draw(st.lists(st.tuples(addresses, addresses).map(sorted), max_size=4))
    wanted = {
        "name": "subnet1",
        "cidr": cidr,
        "gateway": str(draw(addresses)),
        "allocationRanges": [{"start": str(start), "end": end.exploded} for start, end in spans],
        "excludeAddresses": [each.exploded for each in draw(st.lists(addresses, max_size=4))],
    }
    return wanted, addresses


def usable(spec):
    cidr = ip_network(spec["cidr"])
    barred = {ip_address(text) for text in (spec["gateway"], *spec["excludeAddresses"])}
    barred |= {cidr.broadcast_address} if cidr.version == 4 else set()
    ends = [(ip_address(span["start"]), ip_address(span["end"])) for span in spec["allocationRanges"]]
    every = [start + offset for start, end in ends for offset in range(int(end) - int(start) + 1)]
    return [a for a in dict.fromkeys(every) if a not in barred and not a.exploded.endswith((".0", ":0000"))]


@given(subnets(), st.data())
def test_a_pool_gives_each_usable_address_once_in_order_and_counts_the_rest(drawn, data):
    spec, addresses = drawn
    pool, taken = Pool(Subnet.from_json(spec)), data.draw(st.sets(addresses, max_size=6))
    expected = [address for address in usable(spec) if address not in taken]
    for done, address in enumerate(expected):
        assert pool.count_free(taken) == len(expected) - done
        assert pool.first_free(taken) == address
        taken.add(address)
    assert pool.count_free(taken) == 0
    with pytest.raises(Unavailable, match="no free address"):
        pool.first_free(taken)


@given(subnets(), st.data())
def test_no_sequence_of_requests_and_deletions_shares_or_moves_an_address(drawn, data):
    spec, addresses = drawn
    config, records = NetConfig.from_json(netconfig(network(1, spec))), {}
    steps = st.tuples(st.sampled_from("abcdef"), st.booleans(), st.none() | addresses, st.sampled_from("nN"))
    for name, delete, fixed, initial in data.draw(st.lists(steps, max_size=20)):
        if delete:
            records.pop(name, None)
            continue
        request = entry(name=f"{initial}et-1", fixedIP=fixed and fixed.exploded)
        held = records[name].spec if name in records else None
        holders = Ledger([config], list(records.values())).holders
        grants, refusal = new_grants(IPSet.from_json(ipset(name, request)), config, held, holders)
        assert [bool(held), bool(grants), bool(refusal)].count(True) == 1
        if grants:
            address = ip_address(grants["net-1"].address)
            assert address not in holders["net-1"]
            assert address == fixed if fixed else address in usable(spec)
            stored = ReservationSpec(ip_set_ref={}, reservation=grants)
            records[name] = Reservation(metadata={"name": name}, spec=stored)


def test_a_fixed_address_may_be_one_that_is_otherwise_passed_over():
    pool = Pool(Subnet.from_json(subnet()))
    for text in ("172.17.0.0", "172.17.0.1", "172.17.0.255"):
        assert str(pool.fixed(text, ())) == text


def test_a_slash_64_takes_no_more_memory_than_a_slash_24():
    def peak(spec):
        parsed, taken = Subnet.from_json(spec), set()
        tracemalloc.start()
        pool = Pool(parsed)
        for _ in range(3):
            taken.add(pool.first_free(taken))
        pool.count_free(taken)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    small, huge = (min(peak(spec) for _ in range(3)) for spec in (subnet(), subnet6()))
    assert huge < small + 2048  # its integers and their text are wider

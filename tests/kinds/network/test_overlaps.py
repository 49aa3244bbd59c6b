"""The quick checks of a NetConfig, against plain ones that compare every pair."""

from hypothesis import given, settings
from hypothesis import strategies as st

from apis.network.addresses import overlaps, parse_cidr
from webhooks.network.names import repeats

CIDRS = st.one_of(
    st.builds("10.0.0.{}/{}".format, st.integers(0, 31), st.integers(26, 32)),
    st.builds("::a00:{:x}/{}".format, st.integers(0, 31), st.integers(122, 128)),  # the same numbers
    st.builds("::ffff:10.0.0.{}/{}".format, st.integers(0, 31), st.integers(122, 128)),
    st.sampled_from(["0.0.0.0/0", "::/0"]),
).map(parse_cidr)
NAMES = st.sampled_from(["ab", "Ab", "aB", "AB", "cd", "CD"])


@settings(max_examples=500)
@given(st.lists(CIDRS, max_size=12))
def test_each_cidr_is_paired_with_the_first_that_it_overlaps(cidrs):
    expected = []
    for index, cidr in enumerate(cidrs):
        earlier = [i for i in range(index) if cidrs[i].version == cidr.version and cidrs[i].overlaps(cidr)]
        if earlier:
            expected.append((index, earlier[0]))
    assert overlaps(cidrs) == expected


@settings(max_examples=300)
@given(st.lists(NAMES, max_size=8), st.sets(NAMES))
def test_a_name_repeats_unless_every_spelling_so_far_is_stored(names, stored):
    expected = []
    for index, name in enumerate(names):
        alike = [each for each in names[:index] if each.lower() == name.lower()]
        if name in alike:
            expected.append((index, f"{name} is listed twice"))
        elif alike and not stored >= {name, *alike}:
            expected.append((index, f"{name} differs from {alike[0]} only by case"))
    assert list(repeats(names, stored)) == expected

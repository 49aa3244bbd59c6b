"""The ownership tables, against objects with every mix of marks and references."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from kubewright import Keep
from kubewright.cache.origin import Origin
from kubewright.controller.children.decide import (
    Action,
    Claim,
    Occasion,
    Removal,
    Way,
    decide,
    decide_removal,
)
from kubewright.controller.marks import Owner

ME = Owner("widget", "here", "w", "uid-me")
PREDECESSOR = ME._replace(uid="uid-earlier")
BEFORE_RENAMING = ME._replace(controller="former")
STRANGERS = [
    ME._replace(controller="sibling"),
    Owner("widget", "here", "other", "uid-other"),
    Owner("widget", "elsewhere", "w", "uid-elsewhere"),
]
CONTROLLED_BY = {
    "nobody": None,
    "me": {"kind": "Widget", "name": "w", "uid": ME.uid},
    "predecessor": {"kind": "Widget", "name": "w", "uid": PREDECESSOR.uid},
    "stranger": {"kind": "Gadget", "name": "w", "uid": "uid-gadget"},
}
thorough = settings(max_examples=400)


class Existing:
    """An object, and the plain facts that it was built from."""

    def __init__(self, marks, controller, keep, namespace):
        self.marks, self.controller, self.keep, self.namespace = marks, controller, keep, namespace
        annotations = {"kubewright.io/owners": ",".join(map(str, marks))} if marks else {}
        annotations["kubewright.io/written-on"] = f"{namespace}/c/"
        if keep:
            annotations["kubewright.io/keep"] = keep
        references = [{"kind": "Widget", "name": "plain", "uid": "uid-plain"}]
        if CONTROLLED_BY[controller]:
            references.append(CONTROLLED_BY[controller] | {"controller": True})
        metadata = {"namespace": namespace, "name": "c", "annotations": annotations}
        self.live = {"metadata": metadata | {"ownerReferences": references}}
        self.names_me = any(mark._replace(part="") == ME for mark in marks)
        self.controlled_by_another = controller in ("predecessor", "stranger")

    def __repr__(self):
        return repr(self.live)


MARKS = st.sampled_from([ME, ME._replace(part="db"), PREDECESSOR, BEFORE_RENAMING, *STRANGERS])
existing = st.builds(
    Existing,
    st.lists(MARKS, max_size=2, unique=True),
    st.sampled_from(["nobody", "nobody", *CONTROLLED_BY]),
    st.sampled_from([None, "with-owner", "forever", "shared", "from-a-later-release"]),
    st.sampled_from(["here", "elsewhere", ""]),
)


def claims(*ways):
    fixed = map(st.just, (ME, "Widget", ("widget", "sibling")))
    return st.builds(Claim, st.sampled_from(ways), *fixed, adopt=st.booleans(), once=st.booleans())


@given(claims(*Way), existing)
def test_just_a_free_name_is_created_and_deciding_changes_nothing(claim, found):
    before = copy.deepcopy(found.live)
    assert decide(claim, None).action is Action.CREATE
    assert decide(claim, found.live).action is not Action.CREATE
    assert found.live == before


@thorough
@given(claims(Way.APPLY, Way.SHARE), existing)
def test_an_apply_writes_exactly_to_what_it_has_a_right_to(claim, found):
    action, why, _ = decide(claim, found.live)
    sharing = claim.way is Way.SHARE and found.keep == Keep.SHARED
    if found.controlled_by_another:
        assert action is (Action.WAIT if found.controller == "predecessor" else Action.REFUSE)
    elif found.names_me:
        assert action is Action.UPDATE
    elif set(found.marks) & set(STRANGERS):
        assert action is (Action.JOIN if sharing else Action.REFUSE)
    elif found.marks or found.controller == "me" or (sharing and not claim.once) or claim.adopt:
        assert action in (Action.ADOPT, Action.JOIN)
    else:
        assert action is (Action.USE if claim.once else Action.REFUSE)
    assert why or action not in (Action.WAIT, Action.REFUSE)


@thorough
@given(claims(Way.APPLY, Way.SHARE), existing, st.sampled_from([Origin.RESTORED, Origin.BORROWED]))
def test_a_copy_is_never_simply_ours_and_a_borrowed_mark_gives_no_right(claim, found, origin):
    action = decide(claim, found.live, origin).action
    assert action is not Action.UPDATE
    if origin is Origin.BORROWED and action is Action.ADOPT:
        assert claim.adopt or found.controller == "me"


@given(claims(Way.CO_OWN, Way.STANDING), existing)
def test_co_owned_and_standing_objects_are_never_adopted(claim, found):
    assert decide(claim, found.live).action is (Action.JOIN if claim.way is Way.CO_OWN else Action.UPDATE)


@thorough
@given(existing, st.sampled_from(Occasion), st.booleans())
def test_nothing_is_removed_without_proof_that_it_is_ours_and_due(found, occasion, written_by_us):
    removal = decide_removal(ME, found.live, occasion, written_by_us=written_by_us)
    if removal is Removal.KEEP:
        return
    assert written_by_us and found.names_me and not found.controlled_by_another
    assert occasion is not Occasion.NOT_REACHED and found.keep != Keep.FOREVER
    if occasion is Occasion.DROPPED:
        assert found.keep in (None, Keep.SHARED)
    else:
        assert found.keep == Keep.SHARED or found.namespace != ME.namespace
    assert (removal is Removal.DELETE) == (len(found.marks) == 1)


@given(st.sampled_from([None, "with-owner", "shared"]), st.sampled_from(["here", "elsewhere", ""]))
def test_no_child_leaks(keep, namespace):
    live = Existing([ME], "nobody", keep, namespace).live
    dropped = decide_removal(ME, live, Occasion.DROPPED, written_by_us=True)
    assert (dropped is Removal.DELETE) == (keep != "with-owner")
    has_owner_reference = keep != "shared" and namespace == ME.namespace
    at_the_end = decide_removal(ME, live, Occasion.OWNER_DELETED, written_by_us=True)
    assert (at_the_end is Removal.DELETE) == (not has_owner_reference)

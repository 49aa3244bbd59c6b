"""The parts of a pod's spec that decide where it runs, in the formats of the core API."""

from typing import Annotated

from kubewright import AtomicList, AtomicMap, Int32, Int64, Model, omitempty


class Requirement(Model):
    """A test of one label or field."""

    key: str
    """The label or field."""
    operator: str
    """In, NotIn, Exists or DoesNotExist; for nodes also Gt or Lt."""
    values: Annotated[list[str], AtomicList] = omitempty(list)
    """What the operator compares with."""


class LabelSelector(Model, markers=[AtomicMap]):
    """Selects the objects that pass all tests. With none, it selects every object."""

    match_expressions: Annotated[list[Requirement], AtomicList] = omitempty(list)
    """Tests of labels."""
    match_labels: dict[str, str] = omitempty(dict)
    """Labels that must have these values."""


class NodeSelectorTerm(Model, markers=[AtomicMap]):
    """Selects the nodes that pass all tests."""

    match_expressions: Annotated[list[Requirement], AtomicList] = omitempty(list)
    """Tests of the node's labels."""
    match_fields: Annotated[list[Requirement], AtomicList] = omitempty(list)
    """Tests of the node's fields."""


class NodeSelector(Model, markers=[AtomicMap]):
    """Selects the nodes that match any of its terms."""

    node_selector_terms: Annotated[list[NodeSelectorTerm], AtomicList]
    """The alternatives."""


class PreferredNodes(Model):
    """Nodes to favour."""

    preference: NodeSelectorTerm
    weight: Int32
    """How much, from 1 to 100."""


class NodeAffinity(Model):
    """Placement by the nodes' own properties."""

    preferred_during_scheduling_ignored_during_execution: Annotated[list[PreferredNodes], AtomicList] = (
        omitempty(list)
    )
    """What the scheduler tries to meet."""
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(Model):
    """A set of pods, and what counts as being near them."""

    label_selector: LabelSelector | None = None
    match_label_keys: Annotated[list[str], AtomicList] = omitempty(list)
    """Labels that those pods must share with the new one."""
    mismatch_label_keys: Annotated[list[str], AtomicList] = omitempty(list)
    """Labels in which those pods must differ from the new one."""
    namespace_selector: LabelSelector | None = None
    namespaces: Annotated[list[str], AtomicList] = omitempty(list)
    """Where to look for them. With neither this nor namespaceSelector: in the pod's own namespace."""
    topology_key: str
    """Nodes with the same value of this label are near each other."""


class WeightedPodAffinityTerm(Model):
    """A preference about other pods."""

    pod_affinity_term: PodAffinityTerm
    weight: Int32
    """How much it counts, from 1 to 100."""


class PodAffinity(Model):
    """Placement near other pods or, as podAntiAffinity, away from them."""

    preferred_during_scheduling_ignored_during_execution: Annotated[
        list[WeightedPodAffinityTerm], AtomicList
    ] = omitempty(list)
    """What the scheduler tries to meet."""
    required_during_scheduling_ignored_during_execution: Annotated[list[PodAffinityTerm], AtomicList] = (
        omitempty(list)
    )
    """What must hold for the pod to be scheduled."""


class Affinity(Model):
    """Which nodes and pods attract or repel a pod."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Model):
    """Spreads a set of pods evenly over zones, nodes or other domains."""

    label_selector: LabelSelector | None = None
    match_label_keys: Annotated[list[str], AtomicList] = omitempty(list)
    """Count only the pods that share these labels with the new one."""
    max_skew: Int32
    """By how many pods the domains may differ."""
    min_domains: Int32 | None = None
    """With fewer domains than this, the emptiest counts as holding no pod."""
    node_affinity_policy: str | None = None
    """Honor or Ignore: whether nodes that the pod's affinity rules out are left out of the count."""
    node_taints_policy: str | None = None
    """Honor or Ignore: whether nodes with taints that the pod does not tolerate are left out."""
    topology_key: str
    """The node label whose values are the domains."""
    when_unsatisfiable: str
    """DoNotSchedule or ScheduleAnyway."""


class Toleration(Model):
    """Lets a pod run on nodes with a matching taint."""

    effect: str | None = None
    """NoSchedule, PreferNoSchedule or NoExecute. Left out, it matches all three."""
    key: str | None = None
    """The taint's key. Left out, it matches every key."""
    operator: str | None = None
    """Equal, which is the default, or Exists."""
    toleration_seconds: Int64 | None = None
    """How long the pod may stay once a NoExecute taint appears. Left out: for ever."""
    value: str | None = None
    """The taint's value, for Equal."""

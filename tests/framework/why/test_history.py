import tracemalloc

from kubewright import Waiting
from kubewright.controller.history import RECENT_PASSES, History, read_unfinished, unfinished
from kubewright.controller.outcome import Outcome
from kubewright.controller.record import PassRecord, Written
from kubewright.controller.writes import IF_ABSENT, Apply, Delete, Patch, UpdateStatus
from kubewright.controller.written import what_was_written
from kubewright.text.redaction import Redactor
from tests.framework.widgets import CONFIG_MAP, WIDGET


def record(name="w", trigger="start", *, uid=None, waiting="", wrote=(), paths=("data.a",)):
    made = PassRecord(("ns", name), trigger, Redactor(), uid=uid or f"uid-{name}")
    if waiting:
        made.problems.append(Outcome.of(Waiting(waiting), made.redactor))
    made.written = [Written("update", CONFIG_MAP, ("ns", each), f"uid-{each}", list(paths)) for each in wrote]
    return made


def add(history, *arguments, **keywords):
    made = record(*arguments, **keywords)
    history.add("c", made, 0.1, is_first=made.trigger == "start")


def past(history, name="w", uid=None):
    return history.of("c", ("ns", name), uid or f"uid-{name}")


def test_the_bound_holds_in_real_memory_for_small_and_huge_passes():
    limit = 200_000
    huge = {"waiting": "é" * 5000, "wrote": [f"c{n}" for n in range(250)], "paths": ["p" * 900] * 20}
    for count, content in ((1500, {}), (800, {"wrote": ["a", "b"]}), (12, huge)):
        tracemalloc.start()
        history = History(limit)
        for number in range(count):
            add(history, f"object-with-a-usual-name-{number}", **content)
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert limit / 2 < history.size <= limit
        assert used < limit * 1.1
        assert past(history, "object-with-a-usual-name-0") == {
            "steps": [], "parts": [], "passes": [], "forgotten": True,
        }  # fmt: skip


def test_a_busy_object_pushes_out_only_its_own_passes():
    history = History(200_000)
    add(history, "quiet")
    for number in range(1000):
        add(history, "busy", f"change {number}", wrote=[f"child-{number}"])
    assert len(past(history, "quiet")["passes"]) == 1 and not past(history, "quiet")["forgotten"]
    assert (
        past(history, "busy")["passes"][0]["trigger"] == "change 999" and past(history, "busy")["forgotten"]
    )


def test_an_object_that_was_evicted_says_so_after_its_next_pass():
    history = History(5000)
    for number in range(20):
        add(history, f"w{number}")
    add(history, "w0", "changed")
    assert past(history, "w0")["forgotten"] and not past(history, "w19")["forgotten"]


def test_the_last_pass_to_write_a_child_outlasts_the_recent_ones():
    history = History()
    add(history, "w", "older", wrote=["child"])
    add(history, "w", "the one", wrote=["child"])
    for number in range(3 * RECENT_PASSES):
        add(history, "w", f"change {number}", wrote=["w"])
    assert [(subject, last["trigger"]) for subject, last in history.writers_of("uid-child")] == [
        (("c", ("ns", "w")), "the one")
    ]
    assert len(past(history)["passes"]) == RECENT_PASSES + 1


def test_equal_passes_without_writes_are_counted():
    history = History()
    for _ in range(50):
        add(history, "w", "requeue", waiting="not yet")
    assert [each["count"] for each in past(history)["passes"]] == [50]


def test_a_successor_has_none_of_the_passes():
    history = History()
    add(history, uid="old", waiting="something")
    assert past(history, uid="new")["passes"] == []
    assert read_unfinished(unfinished(record(uid="old", waiting="something")), "new") == ("new", [])
    add(history, "w", "created", uid="new")
    assert [each["trigger"] for each in past(history, uid="new")["passes"]] == ["created"]


def test_text_is_scrubbed_before_it_is_cut_and_may_hold_anything():
    history = History()
    made = record(
        "w",
        "woken: " + "x" * 185 + "hunter2hunter2",
        waiting="\ud800",
        wrote=["a"],
        paths=["data.hunter2hunter2"],
    )
    made.redactor.hide("hunter2hunter2")
    made.steps["Step"] = Outcome(message="the password is hunter2hunter2")
    made.steps["Hashunter2hunter2"] = made.parts["hunter2hunter2"] = Outcome()
    history.add("c", made, 0.1, is_first=True)
    assert "hunt" not in str(past(history))
    assert past(history)["passes"][0]["writes"][0]["paths"] == ["data.[redacted]"]


def test_a_write_is_told_by_the_paths_that_it_changed():
    key = "ns", "a"
    before = CONFIG_MAP.new("a", namespace="ns", data={"same": "1", "changed": "1", "gone": "1"})
    after = before | {"data": {"same": "1", "changed": "2"}, "status": {"by": "somebody else"}}

    def told(write, before=before, after=after):
        written = what_was_written(write, before, after)
        return written.action, written.paths

    assert told(Apply(CONFIG_MAP, key, after, {})) == ("update", ["data.changed", "data.gone"])
    assert told(Apply(CONFIG_MAP, key, after, IF_ABSENT), None) == ("create", [])
    assert told(Delete(CONFIG_MAP, key, {"uid": "u"})) == ("delete", [])
    assert told(Patch(CONFIG_MAP, key, {"data": {"changed": "2"}}, {}), None) == ("update", ["data.changed"])
    old, new = (before | {"status": {"conditions": [{"status": v, "message": v}]}} for v in "ab")
    assert told(UpdateStatus(WIDGET, key, new), old, new) == ("update", ["status.conditions[0]"])

from kubewright.testing.snapshot import take_snapshot


def test_a_deployments_pod_has_the_same_paths_however_short_its_hash():
    def paths(template):
        metadata = {"name": f"web-{template}-abcde", "generateName": f"web-{template}-", "uid": "1"}
        metadata |= {"creationTimestamp": "2026-01-01T00:00:00Z", "labels": {"pod-template-hash": template}}
        return take_snapshot([{"kind": "Pod", "metadata": metadata}], "test-space", set(), None).keys()

    assert paths("5589486") == paths("7d9c5b8f64")

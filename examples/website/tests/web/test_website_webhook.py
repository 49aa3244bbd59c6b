import pytest
from kubewright import ApiError

KIND = "Website.web.example.com/v1"


def test_the_host_is_filled_in(kube, sample, namespace):
    assert kube.create(sample(KIND))["spec"]["host"] == f"blog.{namespace}.example.com"


def test_all_faults_come_back_together(kube, sample):
    kube.create(sample(KIND))
    with pytest.raises(ApiError, match=r"spec\.host.*spec\.dns\.ttl.*spec\.dns\.tokenSecret"):
        kube.patch(KIND, "blog", {"spec": {"host": "No Host", "dns": {"ttl": "1s", "tokenSecret": "other"}}})

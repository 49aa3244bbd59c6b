"""What the files that `init` writes do for an author."""


def test_mypy_checks_the_arguments_of_built_in_models(shop):
    source = "from kubernetes.client import V1ContainerPort\n\nPORT = V1ContainerPort(container_port={})\n"
    shop.write("controllers/right.py", source.format("80"))
    shop.write("controllers/wrong.py", source.format('"80"'))
    errors = [line for line in shop.run(module="mypy").stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1
    assert errors[0].startswith('controllers/wrong.py:3: error: Argument "container_port"')

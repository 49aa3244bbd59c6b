ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
RUN pip install --no-cache-dir hatchling
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation --prefix /install .

FROM python:${PYTHON}-slim
# The libraries get a layer of their own, which an edit of the source leaves alone. pip installs them
# for a kubewright whose packages are empty, and that one is then removed.
COPY pyproject.toml constraints.txt /tmp/empty/
RUN cd /tmp/empty \
    && mkdir -p kubewright apis controllers webhooks programs dev config/samples \
    && touch kubewright/__init__.py PROJECT README.md \
    && pip install --no-cache-dir --constraint constraints.txt '.[kinds,otel]' \
    && pip uninstall --yes kubewright \
    && rm -r /tmp/empty
COPY --from=build /install /usr/local
USER 65532:65532
ENTRYPOINT ["python3", "-m", "kubewright", "run"]

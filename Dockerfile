FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheel .
RUN pip install --no-cache-dir --prefix /install --constraint constraints.txt "$(echo /wheel/*.whl)[kinds,otel]"

FROM python:3.11-slim
COPY --from=build /install /usr/local
USER 65532:65532
ENTRYPOINT ["python3", "-m", "kubewright", "run"]

# One image for the client, the Dask scheduler, the workers and the Prefect server.
# From the repository's root: docker build -f docker/Dockerfile -t faceflow:0.1.0 .
FROM python:3.11-slim AS build
# A comma-separated choice of kubernetes, cloud and jobqueue.
ARG EXTRAS=""
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml README.md requirements.lock ./
COPY faceflow faceflow
# As a constraint, the lock gives its versions and hashes without its development tools.
RUN uv venv /opt/faceflow && uv pip install --python /opt/faceflow --compile-bytecode --constraint requirements.lock ".[${EXTRAS}]"
# dask-cloudprovider starts its containers with these two commands, which Dask has dropped.
RUN for role in scheduler worker; do \
      printf '#!/bin/sh\nexec dask %s "$@"\n' "$role" > "/opt/faceflow/bin/dask-$role" && chmod +x "/opt/faceflow/bin/dask-$role"; \
    done

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home faceflow && install -d -o faceflow /home/faceflow/.prefect
COPY --from=build /opt/faceflow /opt/faceflow
COPY flows /home/faceflow/flows
COPY prefect.yaml /home/faceflow/
ENV PATH=/opt/faceflow/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/tmp/numba \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    DO_NOT_TRACK=1 \
    ORT_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /home/faceflow
CMD ["faceflow", "--help"]

# One image for the controller, the Ray head and its workers. From the repository's root:
#   docker build -f docker/Dockerfile -t tithe:0.6.0-cuda .
#   docker build -f docker/Dockerfile -t tithe:0.6.0-cpu --build-arg FLAVOUR=cpu .
# The CUDA libraries come with torch's wheels, so both have the same base. They are CUDA 13's, which need
# NVIDIA's driver 580 or later; FLAVOUR=cu126 is for older drivers.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS wheels
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY docker/build-wheels docker/
COPY tithe tithe
ARG FLAVOUR=cuda
RUN docker/build-wheels "$FLAVOUR" /wheels

FROM ${BASE}
# KubeRay starts Ray through bash, and probes it with wget. Triton and torch.compile call a compiler.
RUN apt-get update && apt-get install -y --no-install-recommends wget libgomp1 g++ && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tithe
# Not in a virtual environment, which Ray would copy whole for each study that lists packages.
RUN --mount=from=wheels,source=/wheels,target=/wheels pip install --no-cache-dir --no-index --no-deps /wheels/*.whl
USER 1000
WORKDIR /home/tithe
# With this file, Ray does not probe cloud metadata addresses.
RUN mkdir .tithe && echo {} > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8484
CMD ["tithe", "serve", "--host", "0.0.0.0"]

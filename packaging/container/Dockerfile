# One image for the master and for the agent in each pod.
#   scripts/package.sh
#   docker build --file packaging/container/Dockerfile --tag drover:0.2.0 build/packages
ARG BASE=debian:12-slim
FROM ${BASE}
COPY *.deb /tmp/packages/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /tmp/packages/*.deb \
 && rm -rf /tmp/packages /var/lib/apt/lists/*
USER 65532:65532
CMD ["drover-master"]

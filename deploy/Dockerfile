# Build from the repository's root:
#
#   docker build -f deploy/Dockerfile -t bucketworks:local .
#   docker build -f deploy/Dockerfile -t bucketworks:local-gpu --target gpu .
#
# The runtime's glibc must be no older than the builder's.
ARG RUST_IMAGE=rust:1.95.0-slim-bookworm
ARG RUNTIME_IMAGE=debian:12.12-slim
ARG PYTHON_IMAGE=python:3.13.7-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked \
    && install --strip target/release/bucketworks /bucketworks \
    && rm -rf target "${CARGO_HOME:?}/registry"

FROM ${RUNTIME_IMAGE} AS cpu
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /bucketworks /usr/local/bin/
# Kubernetes can tell that a user is not root only by its number.
USER 10001:10001
ENTRYPOINT ["bucketworks"]
CMD ["--help"]

FROM ${PYTHON_IMAGE} AS nvrtc
ARG NVRTC_VERSION=12.9.86
RUN pip install --no-cache-dir --no-deps --only-binary :all: --target /wheel \
        "nvidia-cuda-nvrtc-cu12==${NVRTC_VERSION}" \
    && mkdir /nvrtc \
    && mv /wheel/nvidia/cuda_nvrtc/lib/libnvrtc.so.* \
        /wheel/nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.* /nvrtc \
    && find /wheel -iname 'license*' -type f -exec mv {} /nvrtc/LICENSE \; \
    && rm -rf /wheel

# The driver comes from the host, through the NVIDIA Container Toolkit.
FROM cpu AS gpu
COPY --from=nvrtc /nvrtc /opt/nvrtc
USER 0:0
RUN echo /opt/nvrtc >/etc/ld.so.conf.d/nvrtc.conf \
    && ldconfig \
    && install -d -o 10001 -g 10001 /var/cache/bucketworks
USER 10001:10001
ENV BUCKETWORKS_KERNEL_CACHE=/var/cache/bucketworks NVIDIA_DRIVER_CAPABILITIES=compute,utility

# The last stage is the default target.
FROM cpu

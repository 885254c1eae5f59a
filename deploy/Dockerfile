# Build from the repository's root: docker build -f deploy/Dockerfile -t slotwise .

# Rust and a C compiler; or an image that has /usr/local/bin/slotwise already, which is then used as it is.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
# A shell, and a glibc no older than that of BUILD_IMAGE.
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
COPY . /source
RUN test -x /usr/local/bin/slotwise || cargo install --locked --path /source/cli --root /usr/local

FROM ${RUNTIME_IMAGE}
COPY --from=build /usr/local/bin/slotwise /usr/local/bin/slotwise
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN install -d -o 6379 -g 6379 -m 700 /data /run/slotwise
USER 6379:6379
WORKDIR /data
# Protected mode still refuses other machines' clients until there is a password.
ENV SLOTWISE_BIND="* -::*"
EXPOSE 6379
HEALTHCHECK --interval=2s --timeout=10s --start-period=10m CMD ["slotwise", "ready"]
ENTRYPOINT ["slotwise"]
CMD ["node"]

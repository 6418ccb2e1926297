# syntax=docker/dockerfile:1

FROM rust:1.95-slim-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        build-essential libclang-dev libcurl4-openssl-dev libssl-dev pkg-config python3 zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
# RocksDB and librdkafka are compiled in. The caches spare a later build that wait.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --locked --release \
    && install target/release/viewstream /viewstream

# For `docker build --target binary --output FOLDER .`
FROM scratch AS binary
COPY --from=build /viewstream /viewstream

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4 libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 viewstream \
    && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /var/lib/viewstream --shell /usr/sbin/nologin viewstream \
    && install -d -o viewstream -g viewstream /var/lib/viewstream
COPY LICENSE /usr/share/doc/viewstream/
COPY --from=build /viewstream /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# Fails the build if a library is missing.
RUN ["viewstream", "--version"]
LABEL org.opencontainers.image.title="viewstream" \
      org.opencontainers.image.description="Streaming materialized views over Kafka" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV VIEWSTREAM_LISTEN=0.0.0.0:8080 \
    VIEWSTREAM_STATE_DIR=/var/lib/viewstream
VOLUME /var/lib/viewstream
# The second is for the PostgreSQL protocol, which VIEWSTREAM_PG_LISTEN=0.0.0.0:5432 turns on.
EXPOSE 8080 5432
ENTRYPOINT ["viewstream"]
CMD ["--help"]

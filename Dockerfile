FROM rust:1.95-bookworm AS build
WORKDIR /siding
COPY . .
RUN cargo build --release --locked --bin siding

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /siding/target/release/siding /usr/local/bin/siding
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["siding"]
CMD ["--help"]

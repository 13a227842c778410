# From the root of the checkout: docker build -f deploy/Dockerfile -t wasched:0.2.0 .

FROM rust:1.95.0-trixie AS build
WORKDIR /src
# Alone at first, so that a change to the source does not fetch the wasm target again.
COPY rust-toolchain.toml ./
RUN rustup toolchain install
COPY . ./
RUN cargo build --release --locked --package wasched

FROM debian:trixie-slim
# For policies that come from registries and https servers.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/wasched /usr/local/bin/
RUN install -d -o 65532 -g 65532 -m 700 /var/cache/wasched
ENV WASCHED_CACHE_DIR=/var/cache/wasched
USER 65532:65532
ENTRYPOINT ["wasched"]

# From the repository's root: docker build --file deploy/Dockerfile --tag anteroom .
# The image holds the binary, the libraries that it links and the root certificates: no shell and no Redis.

FROM rust:1.95-slim-trixie AS build
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && install -D --strip target/release/anteroom /image/usr/local/bin/anteroom \
    && ldd /image/usr/local/bin/anteroom | grep -o '/[^ ]*' \
       | xargs cp --parents --dereference --target-directory /image /etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/usr/local/bin/anteroom"]
CMD ["serve", "--config", "/etc/anteroom/anteroom.toml"]

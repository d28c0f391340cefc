# From the root of the checkout: docker build --file deploy/Dockerfile --tag lastevent .
# Both stages are the same Debian, so that the binaries find the glibc they were linked against.
FROM docker.io/library/rust:1.100-slim-bookworm AS build
WORKDIR /source
COPY . .
ENV CARGO_PROFILE_RELEASE_STRIP=symbols
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package lastevent-cli --package customers \
    && install -D --target-directory=/out target/release/lastevent target/release/customers

# glibc, libgcc and CA certificates; no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="lastevent" org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/lastevent/
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /etc/lastevent
ENTRYPOINT ["lastevent"]
CMD ["--help"]

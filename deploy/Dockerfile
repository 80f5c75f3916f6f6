# From the repository's root: docker build -f deploy/Dockerfile -t offramp:0.1.0 .

# The released binary comes from here too. Linked on a newer Debian, it would not start on Debian 12 or RHEL 9.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN rustup target add wasm32-unknown-unknown && cargo xtask image

# The same files and settings as the archive that `cargo xtask image` writes.
FROM scratch
COPY --from=build /src/target/dist/image-root /
USER 65532:65532
ENTRYPOINT ["/offramp"]
CMD ["run", "--cache-dir=/cache"]

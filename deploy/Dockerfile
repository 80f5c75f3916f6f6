# From the repository's root: docker build -f deploy/Dockerfile -t offramp:0.1.0 .
FROM rust:1.95 AS build
WORKDIR /src
COPY . .
RUN rustup target add wasm32-unknown-unknown && cargo xtask image

# The same files and settings as the archive that `cargo xtask image` writes.
FROM scratch
COPY --from=build /src/target/dist/image-root /
USER 65532:65532
ENTRYPOINT ["/offramp"]
CMD ["run", "--cache-dir=/cache"]

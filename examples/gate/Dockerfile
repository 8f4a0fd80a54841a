# From the top of the repository: docker build -f examples/gate/Dockerfile -t capi-harness:gate .
ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

# Hooks run in this image, so add the tools that yours call.
FROM ${BASE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/capi-harness /usr/local/bin/
USER 65532:65532
ENV HOME=/tmp
ENTRYPOINT ["capi-harness"]

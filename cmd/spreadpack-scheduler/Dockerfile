# "make image" compiles the binaries first, so no architecture needs an emulator.
FROM scratch
LABEL org.opencontainers.image.title="spreadpack-scheduler" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE spreadpack-scheduler spreadpack-rebalancer /
USER 65532:65532
ENTRYPOINT ["/spreadpack-scheduler"]

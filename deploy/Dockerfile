# From the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=v1.2.3 -t waybill .
FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/waybill \
      -ldflags="-s -w -X github.com/waybill/waybill/internal/cli.releaseVersion=$VERSION" ./cmd/waybill \
    && mkdir -p /out/state/waybill

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/waybill /usr/local/bin/waybill
COPY --from=build --chown=65532:65532 /out/state /var/lib
USER 65532:65532
# Waybill listens on loopback until a configuration gives it TLS and authentication.
ENV PATH=/usr/local/bin WAYBILL_DATA=/var/lib/waybill
VOLUME /var/lib/waybill
EXPOSE 7600 7601
ENTRYPOINT ["waybill"]
CMD ["serve"]

# From the repository's root: docker build -f deploy/Dockerfile -t evenkeel .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
# The workspace would also fetch what only the tests need.
ENV GOWORK=off
COPY go.mod go.sum ./
COPY cmd/evenkeel/go.mod cmd/evenkeel/go.sum cmd/evenkeel/
RUN go -C cmd/evenkeel mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go -C cmd/evenkeel build -trimpath -ldflags="-s -w" -o /evenkeel .

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /evenkeel /evenkeel
USER 65532:65532
ENTRYPOINT ["/evenkeel"]
CMD ["proxy", "--config", "/etc/evenkeel/proxy.yaml"]

# The front door of self-hosted Plane, in place of its Caddy.
#
# Evenkeel gets no certificates by itself. For HTTPS, give the listener tls with
# files that an ACME client renews; they are read again when they change. A
# request's head may have 64 KiB, where Plane allows 25 MB.
version: 1
listeners:
  - address: 0.0.0.0:80
    # Plane believes every peer's X-Forwarded-For by default. Name your load balancer instead.
    trusted_peers: ${TRUSTED_PROXIES:-127.0.0.1}
    routes:
      - {path_exact: /spaces, redirect: {to: /spaces/, status: 301}}
      - {path: /spaces, upstream: space, preserve_host: true, max_body: &limit "${FILE_SIZE_LIMIT:-5MiB}"}
      - {path_exact: /god-mode, redirect: {to: /god-mode/, status: 301}}
      - {path: /god-mode, upstream: admin, preserve_host: true, max_body: *limit}
      - {path: /live, upstream: live, preserve_host: true, max_body: *limit}
      - {path: /api, upstream: api, preserve_host: true, max_body: *limit}
      - {path: /auth, upstream: api, preserve_host: true, max_body: *limit}
      - {path: /static, upstream: api, preserve_host: true, max_body: *limit}
      - {path: "/${BUCKET_NAME:-uploads}", upstream: storage, preserve_host: true, max_body: *limit}
      - {upstream: web, preserve_host: true, max_body: *limit}
upstreams:
  web: {url: "http://web:3000", timeout: none}
  space: {url: "http://space:3000", timeout: none}
  admin: {url: "http://admin:3000", timeout: none}
  live: {url: "http://live:3000", timeout: none}
  api: {url: "http://api:8000", timeout: none}
  storage: {url: "http://plane-minio:9000", timeout: none}

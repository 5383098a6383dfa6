# The front door of the Harbor registry, in place of its nginx: TLS, the portal,
# and the core service behind its APIs. Image layers of any size are streamed.
#
# Harbor's optional metrics port picks a component by the query, which a route
# cannot match: have Prometheus ask each component. The ciphers are Go's.
version: 1
access_log: stdout
access_log_headers: [Referer, User-Agent]
listeners:
  - address: 0.0.0.0:8443
    tls: {cert: server.crt, key: server.key}
    # Behind a load balancer, add it to trusted_peers to keep its X-Forwarded-Proto.
    request_headers:
      set: {X-Real-Ip: "{client_ip}"}
    response_headers:
      set:
        Strict-Transport-Security: max-age=31536000; includeSubDomains; preload
        X-Frame-Options: DENY
        Content-Security-Policy: frame-ancestors 'none'
      cookie_flags: [Secure]
    routes:
      - {path: /c, upstream: core, preserve_host: true}
      - {path: /api, upstream: core, preserve_host: true}
      - {path: /service, upstream: core, preserve_host: true}
      - {path: /v2, upstream: core, preserve_host: true, timeout: 15m}
      # The first is the registry's old API, and the second is for Harbor's own services.
      - {path: /v1, respond: {status: 404}}
      - {path: /service/notifications, respond: {status: 404}}
      - upstream: portal
        preserve_host: true
        response_headers: {cookie_flags: [Secure, HttpOnly]}
  - address: 0.0.0.0:8080
    routes:
      - redirect: {to: "https://${HARBOR_HOST}{uri}", status: 308}
upstreams:
  # With Harbor's internal TLS, write https://core:8443 and add tls with ca, cert and key.
  core: {url: "http://core:8080"}
  portal: {url: "http://portal:8080"}

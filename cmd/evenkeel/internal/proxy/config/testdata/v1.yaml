# Every key of version 1. Files like this one are stored, and must mean the same
# in every later release: once released, neither this file nor v1.json changes.
version: 1
admin: 0.0.0.0:9901
access_log: stdout
drain_timeout: 20s
otlp:
  url: http://collector.example.com:4318
  sample: 0.25
zone: a
zones:
  a: [10.1.0.0/16, "fd00:a::/48"]
  b: 10.2.0.0/16

listeners:
  - address: 0.0.0.0:8443
    tls:
      cert: gateway.pem
      key: gateway.key
      client_ca: callers.pem
    http3: true
    http3_advertised_port: 443
    trusted_peers: [10.0.0.0/8, 192.0.2.7]
    routes:
      - name: orders-write
        hosts: [api.example.com, "*.api.example.com"]
        path: /orders
        methods: [POST, PUT]
        upstream: orders
        rewrite: /v2/orders
        preserve_host: true
        auth:
          url: https://auth.example.com/check?realm=orders
          headers: [X-User-Id, X-Scopes]
          timeout: 500ms
          tls:
            ca: ca.pem
            cert: client.pem
            key: client.key
            server_name: auth.internal
        timeout: 3s
        retries: 1
        rate_limit: {per_second: 500, burst: 50}
        breaker: {failures: 3, cooldown: 2s}
      - path: /healthz
        upstream: site
        admission: false
  - address: unix:proxy.sock
    trusted_peers: unix
    routes:
      - upstream: site
        auth: {url: "http://127.0.0.1:4000/"}
        rate_limit: {per_second: 2.5}
        breaker: {}
  - address: 8080
    routes: [{upstream: legacy, rewrite: /, path: /old, timeout: none}]

upstreams:
  orders:
    url: https://orders.example.com/base
    addresses: [a.example.com, "b.example.com:8443", "[fd00:a::1]:443"]
    protocol: http2
    http3: known
    tls:
      ca: ca.pem
      cert: client.pem
      key: client.key
      server_name: orders.internal
    health:
      path: /healthz?deep=1
      interval: 10s
      timeout: 1s
    connect_timeout: 2s
    body_idle_timeout: 1m
    max_pending: 100
    timeout: 10s
    retries: 2
    rate_limit: {per_second: 1000, burst: 2000}
    breaker: {failures: 10, cooldown: 30s}
  site:
    url: http://127.0.0.1:3000
    protocol: auto
    health: {path: /}
  legacy:
    url: https://legacy.example.com
    protocol: http1
    tls: {insecure: true}

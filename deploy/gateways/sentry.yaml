# The front door of self-hosted Sentry, in place of its nginx. Events go to Relay,
# and the rest to the web application.
#
# Evenkeel serves no files: if you host the JavaScript SDK yourself, put a file
# server at JS_SDK_URL.
version: 1
access_log: stdout
access_log_headers: [Referer, User-Agent, X-Forwarded-For]
listeners:
  - address: 0.0.0.0:80
    trusted_peers: [10.0.0.0/8, 172.17.0.0/16, 172.18.0.0/15, 172.20.0.0/14, 172.24.0.0/13, 192.168.0.0/16]
    request_headers:
      set: {X-Forwarded-For: "{client_ip}", X-Forwarded-Proto: "{scheme}", X-Request-Id: "{request_id}"}
    routes:
      - {path: /api/store, upstream: relay, preserve_host: true, max_body: &limit 100MiB}
      - {path: /api/0/relays, upstream: relay, preserve_host: true, max_body: *limit}
      # A number other than 0 is a project's, and begins a path that takes events.
      - {path_regex: '^/api/[1-9][0-9]*/', upstream: relay, preserve_host: true, max_body: *limit}
      - path: /js-sdk
        upstream: js-sdk
        response_headers: {set: {Access-Control-Allow-Origin: "*"}}
      - path: /_assets
        rewrite: /_static/dist/sentry
        upstream: web
        preserve_host: true
        max_body: *limit
        response_headers: &inline {remove: [Content-Disposition]}
      - {path: /_static, upstream: web, preserve_host: true, max_body: *limit, response_headers: *inline}
      - {upstream: web, preserve_host: true, max_body: *limit}
upstreams:
  relay: {url: "http://relay:3000", timeout: 90s}
  web: {url: "http://web:9000", timeout: 90s}
  js-sdk: {url: "${JS_SDK_URL:-http://js-sdk}"}

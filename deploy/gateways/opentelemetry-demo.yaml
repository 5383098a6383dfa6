# The front proxy of the OpenTelemetry demo, in place of its Envoy. It reads the
# demo's own variables, OTEL_SERVICE_NAME among them.
#
# Evenkeel injects no faults, so the demo's delay on request by a header is gone.
# Spans go to the collector, but the access log goes to standard output.
version: 1
admin: 0.0.0.0:10000
access_log: stdout
access_log_headers: [User-Agent, X-Forwarded-For, X-Request-Id]
otlp: {url: &collector "http://${OTEL_COLLECTOR_HOST}:${OTEL_COLLECTOR_PORT_HTTP}"}
listeners:
  - address: 0.0.0.0:${ENVOY_PORT}
    request_headers:
      set: {X-Request-Id: "{request_id}"}
    routes:
      - {path: /loadgen, rewrite: /, upstream: loadgen, preserve_host: true}
      - {path: /otlp-http, rewrite: /, upstream: collector, preserve_host: true}
      - {path: /images, rewrite: /, upstream: images, preserve_host: true}
      - {path: /flagservice, rewrite: /, upstream: flagd, preserve_host: true, timeout: none}
      - {path: /feature, upstream: flagd-ui, preserve_host: true}
      - {path: /jaeger, upstream: jaeger, preserve_host: true}
      - {path: /grafana, upstream: grafana, preserve_host: true}
      - {path: /genai-sql-agent, upstream: agent, preserve_host: true}
      - {upstream: frontend, preserve_host: true}
upstreams:
  collector: {url: *collector}
  frontend: {url: "http://${FRONTEND_HOST}:${FRONTEND_PORT}"}
  loadgen: {url: "http://${LOCUST_WEB_HOST}:${LOCUST_WEB_PORT}"}
  images: {url: "http://${IMAGE_PROVIDER_HOST}:${IMAGE_PROVIDER_PORT}"}
  flagd: {url: "http://${FLAGD_HOST}:${FLAGD_PORT}"}
  flagd-ui: {url: "http://${FLAGD_UI_HOST}:${FLAGD_UI_PORT}"}
  jaeger: {url: "http://${JAEGER_HOST}:${JAEGER_PORT}"}
  grafana: {url: "http://${GRAFANA_HOST}:${GRAFANA_PORT}"}
  agent: {url: "http://${GENAI_SQL_AGENT_HOST:-genai-sql-agent}:${GENAI_SQL_AGENT_PORT:-80}"} # Not every version of the demo has it.

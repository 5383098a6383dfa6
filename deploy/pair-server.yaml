# The server's half of a pair: billing listens on 127.0.0.1:3000, and only cart may call it.
# Replace both images. The Secret billing-tls needs ca.crt, and a tls.crt and tls.key for
# spiffe://example.org/ns/shop/sa/billing. Needs Kubernetes 1.30 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: billing-evenkeel
  namespace: shop
data:
  proxy.yaml: |
    version: 1
    admin: 0.0.0.0:9901 # the kubelet's probes come from outside the pod
    drain_timeout: 20s
    listeners:
      - address: 0.0.0.0:8443
        tls: {cert: /etc/tls/tls.crt, key: /etc/tls/tls.key, client_ca: /etc/tls/ca.crt}
        routes:
          - upstream: app
            allow_callers: [spiffe://example.org/ns/shop/sa/cart]
      - address: 0.0.0.0:9902 # the kubelet has no certificate, and gets only this path
        routes:
          - {path_exact: /healthz, methods: [GET], upstream: app, admission: false}
    upstreams:
      app:
        url: http://127.0.0.1:3000
---
apiVersion: v1
kind: Service
metadata:
  name: billing
  namespace: shop
spec:
  selector:
    app: billing
  ports:
    - {name: https, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
  namespace: shop
spec:
  selector:
    matchLabels:
      app: billing
  template:
    metadata:
      labels:
        app: billing
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      dnsConfig:
        # A name with two dots, such as api.example.com, is then tried as it is, ahead of the search list.
        options: [{name: ndots, value: "2"}]
      initContainers:
        - name: evenkeel
          image: registry.example.com/evenkeel:latest
          restartPolicy: Always # a sidecar: starts before the program and stops after it
          args: [proxy, --config, /etc/evenkeel/proxy.yaml]
          env:
            - {name: GOMEMLIMIT, value: 200MiB} # keep it under the memory limit
          ports:
            - name: admin
              containerPort: 9901
            - name: https
              containerPort: 8443
          startupProbe:
            httpGet: {path: /readyz, port: 9901}
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            timeoutSeconds: 5 # a busy proxy can miss the default of 1 s
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: evenkeel, mountPath: /etc/evenkeel, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      containers:
        - name: app
          image: registry.example.com/billing:latest
          readinessProbe:
            httpGet: {path: /healthz, port: 9902}
            timeoutSeconds: 5
          lifecycle:
            preStop: {sleep: {seconds: 5}} # serve on until callers have heard that the pod is leaving
      volumes:
        - name: evenkeel
          configMap:
            name: billing-evenkeel
        - name: tls
          secret:
            secretName: billing-tls

# The caller's half of a pair: cart calls http://127.0.0.1:8080 to reach the pods of pair-server.yaml.
# Replace both images. The Secret cart-tls needs ca.crt, and a tls.crt and tls.key for
# spiffe://example.org/ns/shop/sa/cart. Needs Kubernetes 1.29 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cart-evenkeel
  namespace: shop
data:
  proxy.yaml: |
    version: 1
    admin: 0.0.0.0:9901 # the kubelet's probes come from outside the pod
    drain_timeout: 20s
    listeners:
      - address: 127.0.0.1:8080
        routes:
          - upstream: billing
    upstreams:
      billing:
        url: https://billing
        kubernetes: {service: billing, namespace: shop, port: https}
        tls:
          ca: /etc/tls/ca.crt
          cert: /etc/tls/tls.crt
          key: /etc/tls/tls.key
          server_name: spiffe://example.org/ns/shop/sa/billing
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cart
  namespace: shop
---
# This is all that `kubernetes:` needs. The Role and its binding go in the Service's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-endpoints
  namespace: shop
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cart-evenkeel-endpoints
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evenkeel-endpoints}
subjects:
  - {kind: ServiceAccount, name: cart, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: shop
spec:
  selector:
    matchLabels:
      app: cart
  template:
    metadata:
      labels:
        app: cart
    spec:
      serviceAccountName: cart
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
          image: registry.example.com/cart:latest
          env:
            - {name: BILLING_URL, value: "http://127.0.0.1:8080"}
      volumes:
        - name: evenkeel
          configMap:
            name: cart-evenkeel
        - name: tls
          secret:
            secretName: cart-tls

# A program that calls http://127.0.0.1:8080 to reach https://api.example.com.
# Replace both images and the upstream's URL. Needs Kubernetes 1.29 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-evenkeel
data:
  proxy.yaml: |
    version: 1
    admin: 0.0.0.0:9901 # the kubelet's probes come from outside the pod
    drain_timeout: 20s
    listeners:
      - address: 127.0.0.1:8080
        routes:
          - upstream: api
    upstreams:
      api:
        url: https://api.example.com
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
    spec:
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
      containers:
        - name: app
          image: registry.example.com/app:latest
          env:
            - {name: API_URL, value: "http://127.0.0.1:8080"}
      volumes:
        - name: evenkeel
          configMap:
            name: app-evenkeel

apiVersion: v1
kind: Service
metadata:
  name: waybill
spec:
  selector: {app.kubernetes.io/name: waybill}
  ports:
    - {name: grpc, port: 7600}
---
# One address for each instance, for scraping metrics.
apiVersion: v1
kind: Service
metadata:
  name: waybill-instances
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: waybill}
  ports:
    - {name: https, port: 7601}
---
# Not a Deployment: an instance's volume holds the evidence that it could not yet copy to NATS.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: waybill
spec:
  serviceName: waybill-instances
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: waybill}
  template:
    metadata:
      labels: {app.kubernetes.io/name: waybill}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 5 s of preStop, 45 s to shut down with push, and a margin.
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: waybill}
      containers:
        - name: waybill
          image: waybill
          args: [serve, --config, /etc/waybill/config/waybill.yaml]
          env:
            - {name: GOMEMLIMIT, value: 1536MiB}
          ports:
            - {name: grpc, containerPort: 7600}
            - {name: https, containerPort: 7601}
          startupProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /readyz, port: https}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # The Service stops sending new connections before the listener closes.
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/waybill}
            - {name: config, mountPath: /etc/waybill/config, readOnly: true}
            - {name: certs, mountPath: /etc/waybill/certs, readOnly: true}
      volumes:
        - {name: config, configMap: {name: waybill}}
        - {name: certs, secret: {secretName: waybill-certs}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: waybill}

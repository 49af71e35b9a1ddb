apiVersion: v1
kind: Namespace
metadata:
  name: waybill
  labels:
    pod-security.kubernetes.io/enforce: restricted

# An instance on the cluster of nats.conf. compose.yaml and kustomization.yaml both use this file.
listen: 0.0.0.0:7600
http: 0.0.0.0:7601
data: /var/lib/waybill
log_format: json

nats: tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222
nats_fsync: always
nats_replicas: 3
nats_ca: /etc/waybill/certs/nats-ca.pem
nats_cert: /etc/waybill/certs/nats-client.pem
nats_key: /etc/waybill/certs/nats-client.key

access:
  tls:
    cert_file: /etc/waybill/certs/server.pem
    key_file: /etc/waybill/certs/server.key
    client_ca_file: /etc/waybill/certs/api-ca.pem
  # Add your services here. What is not granted is denied.
  grants:
    - callers: ["cert:operator"]
      topics: {"*": [admin, inspect, publish, subscribe]}
      subscriptions: {"*": [admin, subscribe]}

# Two Waybill instances on three NATS nodes. Run make-certs.sh, name your image below, then: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: waybill

images:
  - {name: waybill, newName: registry.example.com/waybill, newTag: v1.2.3}

resources:
  - kubernetes/namespace.yaml
  - kubernetes/nats.yaml
  - kubernetes/waybill.yaml

# Generated names have a hash of their content, so applying a change restarts the pods one at a time.
configMapGenerator:
  - {name: nats, files: [nats.conf]}
  - {name: waybill, files: [waybill.yaml]}

secretGenerator:
  - name: nats-certs
    files:
      - certs/nats/nats-ca.pem
      - certs/nats/server.pem
      - certs/nats/server.key
      - certs/nats/route-ca.pem
      - certs/nats/route.pem
      - certs/nats/route.key
  - name: waybill-certs
    files:
      - certs/waybill/api-ca.pem
      - certs/waybill/server.pem
      - certs/waybill/server.key
      - certs/waybill/nats-ca.pem
      - certs/waybill/nats-client.pem
      - certs/waybill/nats-client.key

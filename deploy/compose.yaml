# Two Waybill instances on three NATS nodes. Run make-certs.sh first.
name: waybill

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 50s

x-nats: &nats
  <<: *hardened
  image: nats:2.15.3-alpine
  command: [nats-server, --config, /etc/nats/nats.conf]
  configs: [{source: nats, target: /etc/nats/nats.conf}]
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 10s

x-waybill: &waybill
  <<: *hardened
  build: {context: .., dockerfile: deploy/Dockerfile}
  command: [serve, --config, /etc/waybill/waybill.yaml]
  configs: [{source: waybill, target: /etc/waybill/waybill.yaml}]
  depends_on: [nats-0, nats-1, nats-2]
  networks:
    broker:
    default: {aliases: [waybill]}
  healthcheck:
    # The health certificate has no grants.
    test:
      - CMD
      - waybill
      - status
      - --ca=/etc/waybill/certs/api-ca.pem
      - --client-cert=/etc/waybill/certs/health.pem
      - --client-key=/etc/waybill/certs/health.key
    interval: 10s
    start_period: 1m

services:
  nats-0:
    <<: *nats
    environment: {NATS_NAME: nats-0}
    networks: {broker: {aliases: [nats-0.nats]}}
    volumes: ["nats-0:/data", "./certs/nats:/etc/nats/certs:ro"]
  nats-1:
    <<: *nats
    environment: {NATS_NAME: nats-1}
    networks: {broker: {aliases: [nats-1.nats]}}
    volumes: ["nats-1:/data", "./certs/nats:/etc/nats/certs:ro"]
  nats-2:
    <<: *nats
    environment: {NATS_NAME: nats-2}
    networks: {broker: {aliases: [nats-2.nats]}}
    volumes: ["nats-2:/data", "./certs/nats:/etc/nats/certs:ro"]
  waybill-0:
    <<: *waybill
    ports: ["127.0.0.1:7600:7600", "127.0.0.1:7601:7601"]
    volumes: ["waybill-0:/var/lib/waybill", "./certs/waybill:/etc/waybill/certs:ro"]
  waybill-1:
    <<: *waybill
    ports: ["127.0.0.1:7610:7600", "127.0.0.1:7611:7601"]
    volumes: ["waybill-1:/var/lib/waybill", "./certs/waybill:/etc/waybill/certs:ro"]

configs:
  nats: {file: nats.conf}
  waybill: {file: waybill.yaml}

networks:
  broker: {internal: true}

volumes:
  nats-0:
  nats-1:
  nats-2:
  waybill-0:
  waybill-1:

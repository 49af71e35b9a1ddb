# One instance with the embedded broker. It listens on loopback, where every local user may do everything,
# until an `access` section says otherwise: see docs/security.md.
data: /var/lib/waybill

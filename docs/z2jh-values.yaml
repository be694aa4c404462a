# Values for Zero to JupyterHub on Kubernetes. NOT RUN: no cluster was at hand.
# Build the image with `docker compose build`, and push it to a registry of your own.
# Add your authenticator under hub.config, and your host name under proxy.https.
# The board cannot read these volumes, so have learners hand in progress.json.
proxy:
  https:
    enabled: true
singleuser:
  image:
    name: your-registry/pubsub-lab
    tag: "0.1.0"
  cmd: [pubsub-lab, seat]
  uid: 1000
  fsGid: 1000
  storage:
    homeMountPath: /home/learner/workspace
    capacity: 1Gi
  # Guarantees follow the sizing in classroom.md.
  memory:
    guarantee: 512M
    limit: 1G
  cpu:
    guarantee: 0.1
    limit: 1
  networkPolicy:
    enabled: true
    egressAllowRules:
      privateIPs: false
      nonPrivateIPs: false

# Three shards of a primary and a replica, and the router. docs/deploying.md describes it.
#
# These variables can be set, in the environment or in a file .env beside this one:
#   ROUTER_PORT                  The router's port on the host (6379).
#   NODE_PORTS                   The nodes' ports on the host, without their last digit (700, for 7001 and up).
#   GRAFANA_PORT                 With the profile `monitoring` (3000).
#   BUILD_IMAGE, RUNTIME_IMAGE   See the Dockerfile.
name: slotwise

x-client: &client
  image: ${COMPOSE_PROJECT_NAME}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    secret: {condition: service_completed_successfully}
  environment: &login
    SLOTWISE_PASSWORD_FILE: /run/slotwise/password
  volumes: [&secret "secret:/run/slotwise:ro"]

x-node: &node
  <<: *client
  restart: unless-stopped
  # A primary hands over to its replica before it stops.
  stop_grace_period: 30s

x-settings: &settings
  <<: *login
  SLOTWISE_REQUIREPASS_FILE: /run/slotwise/password
  SLOTWISE_CLUSTER_SECRET_FILE: /run/slotwise/cluster-secret
  SLOTWISE_CLUSTER_ENABLED: "yes"
  SLOTWISE_CLUSTER_SEEDS: node-1:6379,node-2:6379,node-3:6379,node-4:6379,node-5:6379,node-6:6379
  SLOTWISE_CLUSTER_SHARDS: 3
  SLOTWISE_CLUSTER_REPLICAS: 1
  SLOTWISE_METRICS_PORT: 9121

services:
  # Builds the image, and makes up the clients' password and the nodes' secret on the first start.
  secret:
    image: ${COMPOSE_PROJECT_NAME}
    pull_policy: never
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [BUILD_IMAGE, RUNTIME_IMAGE]
    network_mode: none
    healthcheck: {disable: true}
    volumes: ["secret:/run/slotwise"]
    working_dir: /run/slotwise
    entrypoint:
      - sh
      - -ec
      - |
        for name in password cluster-secret; do
          test -s $$name || { od -An -N24 -tx1 -w24 /dev/urandom | tr -d ' ' >new; sync new; mv new $$name; }
        done

  router:
    <<: *node
    command: router --bind 0.0.0.0 --metrics-port 9121 --seeds node-1:6379,node-2:6379,node-3:6379,node-4:6379,node-5:6379,node-6:6379
    ports: ["127.0.0.1:${ROUTER_PORT:-6379}:6379"]

  node-1:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-1
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}1
    ports: ["127.0.0.1:${NODE_PORTS:-700}1:${NODE_PORTS:-700}1"]
    volumes: [node-1:/data, *secret]

  node-2:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-2
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}2
    ports: ["127.0.0.1:${NODE_PORTS:-700}2:${NODE_PORTS:-700}2"]
    volumes: [node-2:/data, *secret]

  node-3:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-3
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}3
    ports: ["127.0.0.1:${NODE_PORTS:-700}3:${NODE_PORTS:-700}3"]
    volumes: [node-3:/data, *secret]

  node-4:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-4
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}4
    ports: ["127.0.0.1:${NODE_PORTS:-700}4:${NODE_PORTS:-700}4"]
    volumes: [node-4:/data, *secret]

  node-5:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-5
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}5
    ports: ["127.0.0.1:${NODE_PORTS:-700}5:${NODE_PORTS:-700}5"]
    volumes: [node-5:/data, *secret]

  node-6:
    <<: *node
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-6
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}6
    ports: ["127.0.0.1:${NODE_PORTS:-700}6:${NODE_PORTS:-700}6"]
    volumes: [node-6:/data, *secret]

  # `./fourth-shard add` starts these two.
  node-7:
    <<: *node
    profiles: [fourth-shard]
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-7
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}7
    ports: ["127.0.0.1:${NODE_PORTS:-700}7:${NODE_PORTS:-700}7"]
    volumes: [node-7:/data, *secret]

  node-8:
    <<: *node
    profiles: [fourth-shard]
    environment:
      <<: *settings
      SLOTWISE_CLUSTER_ANNOUNCE_HOSTNAME: node-8
      SLOTWISE_CLUSTER_EXTERNAL_ADDRESS: 127.0.0.1:${NODE_PORTS:-700}8
    ports: ["127.0.0.1:${NODE_PORTS:-700}8:${NODE_PORTS:-700}8"]
    volumes: [node-8:/data, *secret]

  # docker compose run --rm cluster status node-1:6379
  cluster:
    <<: *client
    profiles: [tools]
    entrypoint: [slotwise, cluster]
    healthcheck: {disable: true}
    volumes: [backups:/data, *secret]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  # Whoever reaches its port may look, and nobody may log in.
  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/slotwise.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./monitoring/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/slotwise.json:ro

volumes:
  secret:
  backups:
  prometheus:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:
  node-7:
  node-8:

# Gantry's worker and apiserver, with Temporal, against the cluster in a kubeconfig. docs/installing.md has the steps.
name: gantry

x-gantry: &gantry
  image: ${GANTRY_IMAGE:-gantry:dev}
  restart: unless-stopped
  read_only: true
  # A kubeconfig is usually readable by its owner alone.
  user: ${GANTRY_USER:-1000:1000}
  volumes:
    - ${KUBECONFIG:-~/.kube/config}:/etc/gantry/kubeconfig:ro
    - ${GANTRY_CONFIG:-./helm/values.yaml}:/etc/gantry/config.yaml:ro
  environment:
    KUBECONFIG: /etc/gantry/kubeconfig
    GANTRY_CONFIG: /etc/gantry/config.yaml
    GANTRY_NAMESPACE: ${GANTRY_NAMESPACE:-gantry}
    TEMPORAL_ADDRESS: temporal:7233

services:
  postgres:
    image: postgres:16.16-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal]
      interval: 2s
      retries: 60

  schema:
    image: temporalio/admin-tools:1.31.2
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: '5432'
      SQL_USER: temporal
      SQL_PASSWORD: *password
    command:
      - sh
      - -ec
      - |
        for schema in temporal visibility; do
          if [ $$schema = temporal ]; then export SQL_DATABASE=temporal; else export SQL_DATABASE=temporal_visibility; fi
          temporal-sql-tool create-database
          temporal-sql-tool setup-schema -v 0.0
          temporal-sql-tool update-schema --schema-dir /etc/temporal/schema/postgresql/v12/$$schema/versioned
        done

  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    depends_on:
      schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      DB_PORT: '5432'
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic/config.yaml
      FRONTEND_HTTP_PORT: '0'
      TEMPORAL_VERSION_CHECK_DISABLED: '1'
    volumes:
      - ./helm/temporal-dynamic-config.yaml:/etc/temporal/dynamic/config.yaml:ro
    ports:
      - 127.0.0.1:7233:7233

  ui:
    image: temporalio/ui:2.52.0
    restart: unless-stopped
    depends_on: [temporal]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DISABLE_NEWS_FETCH: 'true'
      TEMPORAL_CSRF_COOKIE_INSECURE: 'true'
    ports:
      - 127.0.0.1:8233:8080

  worker:
    <<: *gantry
    build: .
    command: [node, --max-semi-space-size=8, --heap-growing-percent=30, dist/worker.js]
    ports:
      - 127.0.0.1:8080:8080

  apiserver:
    <<: *gantry
    # The worker's service builds the image.
    pull_policy: never
    depends_on: [worker]
    command: [node, --max-semi-space-size=4, --heap-growing-percent=30, dist/apiserver/main.js]
    ports:
      - 127.0.0.1:8443:8443

volumes:
  database:

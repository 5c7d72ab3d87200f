# Dagster, MLflow, PostgreSQL and `trainwright serve` on one machine. See docs/serving.md.
name: trainwright

x-environment: &environment
  # libpq reads it, so it is in no URL and needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
  DAGSTER_POSTGRES_URL: postgresql+psycopg2://postgres@postgres:5432/dagster
  DAGSTER_HOME: /dagster
  # A first tick may have to hash a whole source.
  DAGSTER_GRPC_TIMEOUT_SECONDS: "600"
  # A browser takes this name for its own machine, so links to MLflow work there too.
  MLFLOW_TRACKING_URI: http://mlflow.localhost:5000
  MLFLOW_DISABLE_TELEMETRY: "true"
  TRAINWRIGHT_HOME: /state

x-service: &service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      USER_ID: ${USER_ID:-1000}
  init: true
  restart: unless-stopped
  environment: *environment
  # What the project files name in `url_from`.
  env_file: [{path: "${PROJECT_DIR}/.env", required: false}]
  volumes:
    - ${PROJECT_DIR:?name the folder that holds configs/}:/project
    - state:/state

x-patience: &patience
  interval: 10s
  timeout: 10s
  start_period: 5m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *patience
      # By TCP, which is closed while the databases are being made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  mlflow:
    <<: *service
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --backend-store-uri postgresql+psycopg2://postgres@postgres:5432/mlflow
      --artifacts-destination /artifacts
      --allowed-hosts mlflow.localhost:5000,localhost:5000,127.0.0.1:5000
      --cors-allowed-origins http://mlflow.localhost:5000
    environment:
      <<: *environment
      # Otherwise the server takes 16 processes and 2.4 GB.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/artifacts]
    networks:
      default: {aliases: [mlflow.localhost]}
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import requests; requests.get('http://127.0.0.1:5000/health').raise_for_status()"]

  # It loads the project files, and every run is a process here.
  code:
    <<: *service
    command: dagster code-server start --host 0.0.0.0 --port 4000 --module-name trainwright._ui
    # Data loaders pass their batches through shared memory.
    shm_size: 2gb
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]
      interval: 30s
      timeout: 30s

  webserver:
    <<: *service
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /dagster/workspace.yaml
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import requests; requests.get('http://127.0.0.1:3000/server_info').raise_for_status()"]

  daemon:
    <<: *service
    command: dagster-daemon run --workspace /dagster/workspace.yaml
    # Two first starts would both create Dagster's tables.
    depends_on:
      webserver: {condition: service_healthy}

  # Until its project has a model, it ends and is started again.
  serve:
    <<: *service
    command: [trainwright, serve, "${SERVE_MODEL:?name a project file, such as configs/invoices.yaml}", --host, 0.0.0.0, --port, "3200"]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow.localhost:5000
      TRAINWRIGHT_HOME: /state
      TRAINWRIGHT_SERVE_TOKEN: ${TRAINWRIGHT_SERVE_TOKEN:?choose a token for serve}
    ports: ["127.0.0.1:3200:3200"]
    stop_grace_period: 40s
    depends_on:
      mlflow: {condition: service_healthy}

volumes:
  artifacts:
  postgres:
  state:

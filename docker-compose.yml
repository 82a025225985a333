# See docs/docker.md. SNUGMAP_TOKEN and SNUGMAP_DB_PASSWORD must be set, in .env for instance.
name: snugmap

x-database: &database
  SNUGMAP_DATABASE_URL: postgresql://snugmap@postgres:5432/snugmap
  PGPASSWORD: &password ${SNUGMAP_DB_PASSWORD:?set it to a secret}

x-worker: &worker
  build: .
  init: true
  restart: unless-stopped
  healthcheck: {disable: true} # the image's is the API's; /v1/workers lists the live workers

x-model: &model
  image: ollama/ollama:0.24.0
  restart: unless-stopped
  environment:
    MODEL: &model-name ${SNUGMAP_MODEL:-smollm2:1.7b}
    OLLAMA_CONTEXT_LENGTH: ${SNUGMAP_MODEL_CONTEXT:-8192}
    OLLAMA_KEEP_ALIVE: "-1"
  entrypoint:
    - sh
    - -c
    - until ollama show "$$MODEL" || ollama pull "$$MODEL"; do sleep 5; done & exec ollama serve
  healthcheck:
    test: [CMD-SHELL, 'ollama show "$$MODEL"']
    interval: 10s
    start_period: 6h # for the download
  networks:
    default: {aliases: [any-model]}

x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  api:
    build: .
    init: true
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --roles, none]
    ports: ["127.0.0.1:${SNUGMAP_PORT:-8765}:8765"]
    environment:
      <<: *database
      SNUGMAP_TOKEN: ${SNUGMAP_TOKEN:?set it to a secret}
      SNUGMAP_LLM_URL: http://any-model:11434/v1 # for specs from words
      SNUGMAP_LLM_MODEL: *model-name
    depends_on: &after-postgres
      postgres: {condition: service_healthy}

  worker:
    <<: *worker
    command: [worker, --roles, proof]
    environment: *database
    depends_on: *after-postgres

  model-worker:
    <<: *worker
    command: [worker, --roles, model]
    environment:
      <<: *database
      SNUGMAP_LLM_URL: http://model:11434/v1
      SNUGMAP_LLM_MODEL: *model-name
      SNUGMAP_LLM_MACHINE: same
    depends_on:
      <<: *after-postgres
      model: {condition: service_healthy}

  model:
    <<: *model
    volumes: ["models:/root/.ollama"]

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: snugmap
      POSTGRES_PASSWORD: *password
    healthcheck:
      # Over TCP, on which the server that sets up a new volume does not listen.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, snugmap]
      interval: 2s
      start_period: 60s
    volumes: ["database:/var/lib/postgresql/data"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: {EXTRAS: "${SNUGMAP_CUDA:-cuda}"}
    deploy: *gpus
    command: [worker, --roles, "model,gpu"]
    environment:
      <<: *database
      SNUGMAP_LLM_URL: http://gpu-model:11434/v1
      SNUGMAP_LLM_MODEL: *model-name
      SNUGMAP_LLM_MACHINE: same
    depends_on:
      <<: *after-postgres
      gpu-model: {condition: service_healthy}

  gpu-model:
    <<: *model
    profiles: [gpu]
    deploy: *gpus
    volumes: ["gpu-models:/root/.ollama"]

volumes:
  database:
  models:
  gpu-models:

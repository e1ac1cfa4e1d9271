# Not yet run: it was written without a Docker engine at hand.
services:
  rag-engine:
    build: .
    ports: ["127.0.0.1:8088:8088"]
    environment:
      RAG_API_KEY: ${RAG_API_KEY:?set RAG_API_KEY}
      POSTGRES_DSN: postgresql://rag@postgres/rag
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      QDRANT_URL: http://qdrant:6333
      POLICY_MODE: ${POLICY_MODE:-report}
      POLICY_DEBUG: ${POLICY_DEBUG:-}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      CHAT_MODEL: ${CHAT_MODEL:-}
    volumes: ["service:/data"]
    stop_grace_period: 40s
    depends_on:
      postgres: { condition: service_healthy }
      qdrant: { condition: service_started }

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: rag
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=rag"]
      interval: 2s
      retries: 30

  qdrant:
    image: qdrant/qdrant:v1
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]

volumes:
  service:
  postgres:
  qdrant:

# Not yet run: it was written without a Docker engine at hand.
FROM python:3.11-slim

WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY rag_engine rag_engine
COPY plugins plugins
RUN pip install --no-cache-dir --constraint requirements.lock ".[all]" && useradd --create-home rag && install -d -o rag /data

USER rag
WORKDIR /data
ENV RAG_DATA_DIR=/data/stores RAG_CACHE_DIR=/data/models HF_HOME=/data/downloads RAG_LOG_FORMAT=json
VOLUME /data
EXPOSE 8088
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8088/healthz')"]
ENTRYPOINT ["rag-engine"]
CMD ["serve", "--host", "0.0.0.0"]

# From the project's root: docker build -f deploy/Dockerfile -t agentq .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md ./
COPY agentq agentq
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -c requirements.txt ".[server,mcp,otel,s3,postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin agentq \
    && install -d -o agentq -g agentq /var/lib/agentq/files
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
COPY config/production/agentq.toml config/flowerconfig.py ./
COPY workers workers
USER 10001:10001
# No shell in between, so that SIGTERM reaches the worker and it drains.
ENTRYPOINT ["agentq"]
CMD ["worker", "-A", "workers.app"]

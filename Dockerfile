ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir "uv>=0.14,<0.15"
ENV PATH=/opt/uv/bin:$PATH UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 VIRTUAL_ENV=/opt/whytree
WORKDIR /source

# The locked dependencies first, so that a change to the code keeps this layer.
COPY pyproject.toml uv.lock README.md ./
RUN uv venv --python python3 /opt/whytree \
    && uv export --frozen --no-default-groups --no-emit-project --quiet -o requirements.txt \
    && uv pip install --require-hashes -r requirements.txt
COPY src src
COPY core core
COPY service service
COPY migrations migrations
RUN uv pip install --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home whytree \
    && install -d -o whytree -m 700 /data /var/cache/whytree
COPY --from=build /opt/whytree /opt/whytree
ENV PATH=/opt/whytree/bin:$PATH \
    WHYTREE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/whytree
USER 10001
WORKDIR /data

# Compile every learner now, so that no job waits for it. Another kind of CPU compiles once more.
RUN python -c "from whytree.service.jobs.rehearsal import rehearse; rehearse()"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["whytree"]
CMD ["serve", "--host", "0.0.0.0"]

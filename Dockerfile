ARG BASE=python:3.11-slim-trixie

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
# pg_dump, for `whytree backup`. It must be as new as the server: Debian 13 has 17.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*
# A user that is given by number alone is in group 0, and so can write to a new volume too.
RUN useradd --uid 10001 --no-create-home whytree \
    && install -d -o whytree -g 0 -m 770 /data
COPY --from=build /opt/whytree /opt/whytree
ENV PATH=/opt/whytree/bin:$PATH

# Compile every learner now, so that no job waits for it. The result lies beside the code, where
# every user can read it and only root can write. Another kind of CPU compiles once more.
RUN python -c "from whytree.service.worker.jit_warmup import warm_up; warm_up()"

# Under --read-only, the volume is the one place for temporary files.
ENV WHYTREE_DATA_DIR=/data TMPDIR=/data XDG_CACHE_HOME=/var/tmp
USER 10001
WORKDIR /data

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["whytree"]
CMD ["serve", "--host", "0.0.0.0"]

# EXTRAS=cuda makes the image of a GPU worker, and EXTRAS=model adds the embedded model.
FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/snugmap/bin:$PATH PIP_NO_CACHE_DIR=1

FROM base AS build
ARG EXTRAS=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/snugmap \
    && pip install --constraint constraints.txt ".[opencl${EXTRAS:+,$EXTRAS}]"

FROM base
# Each map is compiled and run before it is served, and each kernel on OpenCL.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev pocl-opencl-icd \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data snugmap
COPY --from=build /opt/snugmap /opt/snugmap
ENV SNUGMAP_HOME=/data
USER 10001
WORKDIR /data
EXPOSE 8765
HEALTHCHECK --interval=10s --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["snugmap"]
CMD ["serve", "--host", "0.0.0.0"]

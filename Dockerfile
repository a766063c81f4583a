FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
COPY migrations migrations
RUN python -m venv /opt/woodlot \
    && /opt/woodlot/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# The font is for Korean labels in PNG plots.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-nanum \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home woodlot
COPY --from=build /opt/woodlot /opt/woodlot
ENV PATH=/opt/woodlot/bin:$PATH \
    NUMBA_CACHE_DIR=/home/woodlot/.cache/numba \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/woodlot
# Compiled here, so that a container on the same kind of processor starts warm.
RUN python -c "from service.ml.warming import warm_kernels; warm_kernels()"
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["woodlot"]
# This address is not loopback, so the service refuses to start without WOODLOT_API_KEY.
CMD ["serve", "--host", "0.0.0.0"]

# The service, with its kernels compiled. docs/deployment.md says how to run it.
FROM python:3.11-slim-bookworm

ARG EXTRAS=serve,postgresql,lightgbm
# Compiled kernels serve one model of processor. "generic" is any of the image's architecture.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/home/delible/kernels PYTHONUNBUFFERED=1

# LightGBM needs libgomp.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 delible && install -d -o delible -m 700 /data

COPY . /tmp/source
RUN pip install --no-cache-dir "/tmp/source[$EXTRAS]" && rm -rf /tmp/source

USER delible
WORKDIR /data
RUN delible compile

VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
ENTRYPOINT ["delible"]
CMD ["serve", "/data/stores", "--host", "0.0.0.0"]

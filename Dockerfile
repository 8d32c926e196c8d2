#   docker build -t tmq-kafka-bridge:0.3.0 .
#   docker build -t tmq-kafka-bridge:0.3.0-native --target native .
#   docker build -t tmq-kafka-bridge:0.3.0-msk --build-arg EXTRAS=msk .

# Any Debian-based image whose `python` is 3.11 or newer and has its headers.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm
# For the native variant. A client must have the server's version.
ARG TDENGINE_IMAGE=tdengine/tsdb:3.3.7.5

FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
WORKDIR /src
COPY . .
ARG EXTRAS=
ENV PIP_CONSTRAINT=/src/constraints.txt PIP_BUILD_CONSTRAINT=/src/constraints.txt
# The environment gets no pip of its own, since nothing is installed at run time.
RUN python -m venv /opt/installer \
    && python -m venv --without-pip /opt/tmq-bridge \
    && /opt/installer/bin/pip install --no-cache-dir 'pip>=22.3' \
    && /opt/installer/bin/pip --python /opt/tmq-bridge/bin/python install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM ${PYTHON_IMAGE} AS runtime
COPY --from=build /opt/tmq-bridge /opt/tmq-bridge
ENV PATH=/opt/tmq-bridge/bin:${PATH} \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    TMQ_BRIDGE_CONFIG=/etc/tmq-bridge/config
# A published port does not reach the container's loopback. The configuration's `http.host` still wins.
ENV TMQ_BRIDGE_DEFAULT_HTTP_HOST=0.0.0.0
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Fails the build if the base lacks a library that the converter or librdkafka needs.
RUN ["python", "-c", "import bridge.records.encode, confluent_kafka"]
EXPOSE 9464
ENTRYPOINT ["tmq-bridge"]
CMD ["run"]

FROM ${TDENGINE_IMAGE} AS tdengine
# Older images keep the client in the first folder, and newer ones in the second. Its files' names have the
# version in them.
RUN set -e; mkdir /client; for name in libtaos libtaosnative; do \
        file=$(ls /usr/local/taos/driver/$name.so* /usr/local/lib/$name.so* 2>/dev/null | head -n 1); \
        install -m 755 "${file:?this image has no $name}" /client/$name.so; \
    done

FROM runtime AS native
COPY --from=tdengine /client/ /usr/lib/
# The client writes a log, and the root filesystem may be read-only.
ENV TAOS_LOG_DIR=/tmp
RUN ["python", "-c", "import ctypes; ctypes.CDLL('libtaos.so'); ctypes.CDLL('libtaosnative.so')"]

# The last stage is the default.
FROM runtime

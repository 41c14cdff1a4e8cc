# To pin it: --build-arg BASE=python:3.11.13-slim-bookworm@sha256:DIGEST
ARG BASE=python:3.11.13-slim-bookworm

FROM $BASE AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

COPY requirements/build.txt requirements/runtime.txt requirements/
RUN python -m venv /opt/build \
    && /opt/build/bin/pip install --no-cache-dir --no-compile --require-hashes -r requirements/build.txt \
    && python -m venv --without-pip /opt/draino \
    && /opt/build/bin/pip --python /opt/draino install --no-cache-dir --no-compile --require-hashes -r requirements/runtime.txt

COPY pyproject.toml README.md LICENSE ./
COPY draino_py draino_py
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/build/bin/pip --python /opt/draino install --no-cache-dir --no-compile --no-deps dist/*.whl \
    && /opt/build/bin/pip --python /opt/draino check

# Most of the Kubernetes client is generated classes, which it loads on demand. We call none of the API classes,
# so they go, and the models get no bytecode. The import fails the build if that stops being true.
RUN rm /opt/draino/lib/*/site-packages/kubernetes/client/api/*_api.py \
    /opt/draino/lib/*/site-packages/kubernetes/aio/client/api/*_api.py \
    && python -m compileall -q -x '/kubernetes/.*/models/[^_]' /opt/draino/lib \
    && /opt/draino/bin/python -I -B -c 'import draino_py.operator.run, draino_py.operator.rescheduler.run'

FROM $BASE AS programs
COPY --from=build /opt/draino /opt/draino
# The base image ships no bytecode, and under a read-only root Python would compile it at every start.
RUN python -m compileall -q -x '/(tests?|site-packages|idlelib|tkinter|lib2to3)/' /usr/local/lib/python3.*/ \
    && ln -s /opt/draino/bin/draino /draino \
    && ln -s /opt/draino/bin/k8s-spot-rescheduler /rescheduler \
    && ln -s /opt/draino/bin/k8s-spot-rescheduler /usr/local/bin/rescheduler
ENV PATH=/opt/draino/bin:$PATH
USER 100:101

# For a rescheduler's Deployment that has args and no command: docker build --target rescheduler
FROM programs AS rescheduler
EXPOSE 9235
ENTRYPOINT ["/rescheduler"]

# The last stage is the default.
FROM programs AS draino
EXPOSE 10002
# Not an ENTRYPOINT: a pod that passes "/draino" in its args would have it read as a condition.
CMD ["/draino"]

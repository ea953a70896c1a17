ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
RUN python -m venv /opt/runstead
ENV PATH=/opt/runstead/bin:$PATH
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source
# The starter's pretend shop keeps its books beside its code, where a pod cannot write.
RUN runstead init /starter && ln -s /tmp/refunds.txt /starter/refunds.txt

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home runstead
COPY --from=build /opt/runstead /opt/runstead
COPY --from=build /starter /starter
ENV PATH=/opt/runstead/bin:$PATH
ENV PYTHONUNBUFFERED=1
ENV RUNSTEAD_HOST=0.0.0.0
ENV RUNSTEAD_PROJECT=/starter
USER 10001:10001
ENTRYPOINT ["runstead"]
CMD ["--help"]

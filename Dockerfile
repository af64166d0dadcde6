# CPU only, and with the default models inside: it needs no network but the hospital's.
FROM python:3.11-slim AS build

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/icu-risk/bin:$PATH HF_HOME=/opt/icu-risk/hub PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/icu-risk \
    && pip install --constraint requirements.lock --index-url "$TORCH_INDEX" --no-deps torch
# The libraries get a layer of their own, which a change to the code leaves cached. The `train`
# extra is for monitor, evaluate and calibrate.
COPY setup.cfg .
RUN python -c "import configparser as p; c = p.ConfigParser(); c.read('setup.cfg'); \
print(c['options']['install_requires'], c['options.extras_require']['train'])" > /tmp/libraries \
    && pip install --constraint requirements.lock --requirement /tmp/libraries
COPY . .
RUN pip install --no-deps .
# Fetching leaves the starter's encoder in HF_HOME, and fails the build unless the model loads.
RUN icu-risk models fetch starter --out /tmp/starter && chmod -R a+rX "$HF_HOME"

FROM python:3.11-slim

RUN useradd --uid 10001 --create-home --home-dir /var/lib/icu-risk icu-risk
COPY --from=build /opt/icu-risk /opt/icu-risk
ENV PATH=/opt/icu-risk/bin:$PATH HF_HOME=/opt/icu-risk/hub HF_HUB_OFFLINE=1
USER 10001
WORKDIR /var/lib/icu-risk
VOLUME /var/lib/icu-risk
EXPOSE 8000
ENTRYPOINT ["icu-risk"]
CMD ["serve", "--host", "0.0.0.0"]

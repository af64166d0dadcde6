# CPU only, and with the default models inside: it needs no network but the hospital's.
FROM python:3.11-slim

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/icu-risk/bin:$PATH HF_HOME=/opt/icu-risk/hub PIP_NO_CACHE_DIR=1
WORKDIR /source

# The libraries get a layer of their own, which a change to the code leaves cached. The `train`
# extra is for monitor, evaluate and calibrate.
COPY requirements.lock setup.cfg ./
RUN python -m venv /opt/icu-risk \
    && pip install --constraint requirements.lock --index-url "$TORCH_INDEX" --no-deps torch \
    && python -c "import configparser as p; c = p.ConfigParser(); c.read('setup.cfg'); \
print(c['options']['install_requires'], c['options.extras_require']['train'])" > libraries.txt \
    && pip install --constraint requirements.lock --requirement libraries.txt

# Fetching leaves the starter's encoder in HF_HOME, and fails the build unless the model loads.
COPY . .
RUN pip install --no-deps . \
    && icu-risk models fetch starter --out /tmp/starter && chmod -R a+rX "$HF_HOME" \
    && rm -r /tmp/starter build \
    && useradd --uid 10001 --create-home --home-dir /var/lib/icu-risk icu-risk

ENV HF_HUB_OFFLINE=1
USER 10001
WORKDIR /var/lib/icu-risk
VOLUME /var/lib/icu-risk
EXPOSE 8000
ENTRYPOINT ["icu-risk"]
CMD ["serve", "--host", "0.0.0.0"]

# The service, a scheduler and PostgreSQL. See docs/deployment.md for ./site and the password.
x-icu-risk: &icu-risk
  build: .
  working_dir: /etc/icu-risk
  environment:
    ICU_RISK_CONFIG: /etc/icu-risk/icu-risk.toml
    ICU_RISK_DATABASE_URL: postgresql://icu_risk@postgres/icu_risk
    ICU_RISK_SCHEDULE__IN_SERVE: "false"
    ICU_RISK_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
  volumes:
    - ./site:/etc/icu-risk:ro
    - data:/var/lib/icu-risk # the erasure log
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    postgres:
      condition: service_healthy

services:
  service:
    <<: *icu-risk
    ports:
      - 127.0.0.1:8000:8000 # plain HTTP, for a TLS proxy on this host
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 2m

  scheduler:
    <<: *icu-risk
    command: [scheduler, --metrics-host, 0.0.0.0, --metrics-port, "9100"]

  # For commands, such as `docker compose run --rm cli calibrate --out models/first`. It alone may
  # write to ./site.
  cli:
    <<: *icu-risk
    profiles: [cli]
    command: [--help]
    restart: "no"
    volumes:
      - ./site:/etc/icu-risk
      - data:/var/lib/icu-risk

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: icu_risk
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, icu_risk]
      interval: 5s
      retries: 12

volumes:
  data:
  postgres:

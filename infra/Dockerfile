FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /src
COPY requirements.lock .
RUN pip install --requirement requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY core core
COPY infra infra
COPY worker worker
COPY api api
RUN pip install --no-deps . && useradd --create-home latentfit

USER latentfit
WORKDIR /home/latentfit
# The installed package is read-only, and compiled code depends on the host's CPU.
ENV NUMBA_CACHE_DIR=/home/latentfit/.cache/numba
CMD ["latentfit", "serve", "--host", "0.0.0.0"]

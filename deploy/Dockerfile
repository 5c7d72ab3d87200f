# One image for Dagster, MLflow and `serve`. It is built from the repository's root.
FROM python:3.11-slim

# For office documents as labels.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libreoffice-calc libreoffice-impress libreoffice-writer \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY trainwright trainwright
COPY ml ml
COPY pipelines pipelines
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres,s3,text]'

# A new volume takes the owner of the folder that it covers.
ARG USER_ID=1000
RUN useradd --create-home --uid "$USER_ID" trainwright \
    && install --directory --owner trainwright /dagster /state /artifacts /project
COPY deploy/dagster.yaml deploy/workspace.yaml /dagster/

USER trainwright
WORKDIR /project
CMD ["trainwright", "--help"]

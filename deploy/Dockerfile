# Build from the repository's top: docker build -f deploy/Dockerfile -t cosegd .
FROM python:3.12-slim-trixie

# "s3,torch" for a GPU or for --refine sam. PyTorch's wheels bring their own CUDA libraries.
ARG EXTRAS=s3
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --only-binary :all: "cosegd[${EXTRAS}] @ file:///source"

# New named volumes take their owner from these folders.
RUN useradd --create-home --uid 1000 cosegd \
    && install -d -o cosegd -g cosegd /work \
    && install -d -o cosegd -g cosegd -m 700 /tls
COPY deploy/dask.yaml /etc/dask/cosegd.yaml

# The weights are fetched by the first job, and kept in the volume.
ENV COSEGD_CACHE=/work/.cache/cosegd \
    HF_HOME=/work/.cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1
USER 1000
WORKDIR /work
CMD ["cosegd", "--help"]

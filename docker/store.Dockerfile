# MinIO no longer publishes an image, so the Compose stack's S3 store is conda-forge's build, which the tests use too.
FROM mambaorg/micromamba:2
RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
USER root
RUN install -d -o "$MAMBA_USER" /objects
USER $MAMBA_USER

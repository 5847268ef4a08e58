# Built from the repository's root; compose.yaml does that. docs/install.md has the steps.
FROM python:3.15-slim

# "cpu", or "cuda" for PyTorch's default build, which is several gigabytes larger.
ARG HARDWARE=cpu
COPY constraints.txt /source/
RUN if [ "$HARDWARE" = cpu ]; then \
        pip install --no-cache-dir --constraint /source/constraints.txt --no-deps \
            --index-url https://download.pytorch.org/whl/cpu torch torchvision; \
    fi

COPY pyproject.toml README.md LICENSE /source/
COPY camtrap /source/camtrap
COPY memory_store /source/memory_store
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source

# The backbone goes into the image, so that a container needs no internet.
RUN HF_HOME=/tmp/hub python -c "import shutil; from camtrap.models.backbones import checkpoint as b; \
file = b.get_checkpoint_path(); target = b.BUNDLED_CHECKPOINT_PATH; \
target.parent.mkdir(parents=True); shutil.copyfile(file, target)" \
    && rm -r /tmp/hub \
    && useradd --uid 1000 camtrap \
    && install -d -o camtrap /data

USER camtrap
# The default state folder is then /data/camtrap.
ENV XDG_DATA_HOME=/data XDG_CACHE_HOME=/data/cache
VOLUME /data
ENTRYPOINT ["camtrap"]
HEALTHCHECK --start-period=10m CMD ["python", "-c", \
    "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz', timeout=10)"]
CMD ["serve", "/pictures", "--config", "/etc/camtrap.toml", "--host", "0.0.0.0", "--port", "8765"]

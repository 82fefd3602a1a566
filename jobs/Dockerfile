# One image for the head, the workers and the submitter. From the repository's root:
#   docker build -f jobs/Dockerfile -t reelseek:0.1.0 .
FROM python:3.11-slim

# KubeRay's health probes may call wget. PyTorch's wheels bring CUDA, and PyAV's bring FFmpeg.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY pipeline /src/pipeline
RUN pip install --no-cache-dir "/src[ray,grounding]" ray==2.61.0 && pip check && reelseek --version

RUN useradd --create-home --uid 1000 reelseek
USER 1000
WORKDIR /home/reelseek

# `video` mounts the driver's NVDEC library. Some clusters mount the driver under /usr/local/nvidia.
# Ray sends one usage ping even when disabled, so it is pointed at a closed local port.
# Ray kills a stopped job after 3 s by default, which may be too soon for a last commit.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HF_HOME=/home/reelseek/models \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    RAY_JOB_STOP_WAIT_TIME_S=60

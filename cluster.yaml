# An autoscaling Ray cluster on AWS: one on-demand CPU head, and spot GPU workers from zero.
# Create the instance profiles with jobs/iam.yaml, then run `ray up cluster.yaml` from this folder.
# jobs/README.md is the manual.
cluster_name: reelseek
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

# Ray's own security group admits SSH and the cluster's nodes, and nothing else.
provider:
  type: aws
  region: us-west-2 # the bucket's region; the two start commands name it too
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it plans and commits, and takes no tasks
    node_config:
      <<: &machine
        # Ubuntu with the NVIDIA driver. Ray's default image is too old for PyTorch.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
        MetadataOptions: {HttpTokens: required}
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: reelseek-head}
  # Sixteen vCPUs decode for each GPU. Two kinds give two pools of spot capacity.
  gpu_l4:
    min_workers: 0
    resources: {CPU: 16, GPU: 1}
    node_config: &worker
      <<: *machine
      InstanceType: g6.4xlarge
      IamInstanceProfile: {Name: reelseek-worker}
      InstanceMarketOptions: {MarketType: spot}
  gpu_a10g:
    min_workers: 0
    resources: {CPU: 16, GPU: 1}
    node_config:
      <<: *worker
      InstanceType: g5.4xlarge

file_mounts:
  /home/ubuntu/reelseek/pyproject.toml: pyproject.toml
  /home/ubuntu/reelseek/README.md: README.md
  /home/ubuntu/reelseek/LICENSE: LICENSE
  /home/ubuntu/reelseek/pipeline: pipeline
  /home/ubuntu/reelseek/jobs: jobs
rsync_exclude: [__pycache__]

setup_commands:
  - >-
    /usr/bin/python3 -c 'import ensurepip' ||
    (sudo apt-get update; sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv)
  - /usr/bin/python3 -m venv ~/venv
  - grep -qF '~/venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc

# A worker may start weeks after the head, and must install the versions that the head has.
head_setup_commands:
  - ~/venv/bin/pip install '/home/ubuntu/reelseek[ray,grounding]' ray==2.61.0
  - ~/venv/bin/pip freeze --exclude reelseek > /home/ubuntu/versions.txt
cluster_synced_files: [/home/ubuntu/versions.txt]
worker_setup_commands:
  - ~/venv/bin/pip install '/home/ubuntu/reelseek[ray,grounding]' --constraint /home/ubuntu/versions.txt

# The launcher's shell sets OMP_NUM_THREADS=1 and PYTHONWARNINGS=ignore, which every job would inherit.
# Ray sends one usage ping even when disabled, so it is pointed at a closed local port.
# Ray kills a stopped job after 3 s by default, which may be too soon for a last commit.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; unset OMP_NUM_THREADS PYTHONWARNINGS;
    AWS_REGION=us-west-2 RAY_JOB_STOP_WAIT_TIME_S=60
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; unset OMP_NUM_THREADS PYTHONWARNINGS;
    AWS_REGION=us-west-2 ray start --address=$RAY_HEAD_IP:6379

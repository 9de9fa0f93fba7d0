# An autoscaling GPU cluster on AWS, for `ray up cluster.yaml` from the root of a checkout. See docs/clusters.md.
# Before the first launch, put your own bucket and instance profile in the two places marked CHANGE.
cluster_name: swathbench
auth_mode: token
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # The security group that the launcher makes lets in SSH, and nothing else from outside the cluster.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # No trial runs here: the head keeps the driver and MLflow.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256, VolumeType: gp3}}
  gpu-worker:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6.12xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: swathbench-worker} # CHANGE: one that can read and write the bucket

file_mounts:
  ~/swathbench: .
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get update -qq && sudo apt-get install -qq -y python3-venv python3-dev gcc
  - test -d ~/venv || python3 -m venv ~/venv
  - ~/venv/bin/pip install -q 'ray[tune]==2.61.0' mlflow==3.19.0 optuna==5.1.0 torch==2.13.0 boto3 ~/swathbench
  - ~/venv/bin/pip install -q --force-reinstall --no-deps ~/swathbench
  # With reports off, a head still sends one last message; the closed port keeps it at home. CHANGE the bucket.
  - >-
    printf 'export %s\n' 'PATH=~/venv/bin:$PATH'
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    SWATHBENCH_STORAGE=s3://your-bucket/swathbench > ~/.swathbench-env
  - grep -q swathbench-env ~/.bashrc || echo '. ~/.swathbench-env' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  # Only the driver, here on the head, writes to MLflow, so the server listens on loopback. Reach it through SSH.
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow && (MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false setsid nohup flock -n server.lock
    mlflow server --host 127.0.0.1 --port 5000 --workers 1 --backend-store-uri sqlite:///mlflow.db >> server.log 2>&1 &)
  # These machines run nothing else, and a second `ray up` must replace the Ray of the first.
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats

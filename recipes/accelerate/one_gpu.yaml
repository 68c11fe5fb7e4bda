# One GPU. Untested.
# accelerate launch --config_file recipes/accelerate/one_gpu.yaml recipes/train.py RECIPE.yaml
compute_environment: LOCAL_MACHINE
mixed_precision: "no"  # set training.bf16 in the recipe
use_cpu: false
distributed_type: "NO"
num_machines: 1
num_processes: 1

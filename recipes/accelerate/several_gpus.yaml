# Several GPUs in one machine; num_processes is their count. Untested.
# accelerate launch --config_file recipes/accelerate/several_gpus.yaml recipes/train.py RECIPE.yaml
compute_environment: LOCAL_MACHINE
mixed_precision: "no"  # set training.bf16 in the recipe
use_cpu: false
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4

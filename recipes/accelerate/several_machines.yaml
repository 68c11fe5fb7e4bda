# Two machines of four GPUs that share training.output_dir. Run it on each. Untested.
# accelerate launch --config_file recipes/accelerate/several_machines.yaml --machine_rank RANK --main_process_ip ADDRESS recipes/train.py RECIPE.yaml
compute_environment: LOCAL_MACHINE
mixed_precision: "no"  # set training.bf16 in the recipe
use_cpu: false
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8
main_process_port: 29500
rdzv_backend: static
same_network: true

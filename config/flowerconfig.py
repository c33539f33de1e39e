"""Flower's settings. It reads this file from its working folder, or from where FLOWER_CONF says.

What is set here overrides FLOWER_* variables. The login is left to FLOWER_BASIC_AUTH, since it is a secret.
"""

# kwargs holds the run's id, and result the step's summary.
tasks_columns = "name,uuid,state,kwargs,result,received,runtime,worker"

# Flower keeps tasks in memory. The lasting record of a run is in Redis.
max_tasks = 20_000

# Workers come and go with the load.
purge_offline_workers = 300

# Flower's own buckets end at 10 seconds, which many model calls pass.
task_runtime_metric_buckets = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 120.0, 600.0]

# Revoking a task does not stop its run, and a worker's size belongs to its deployment.
read_only = True

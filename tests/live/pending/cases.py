# ruff: noqa: E501
"""The staged jobs: both sides of each rule, with the outlook and cause that are true of each.

The cluster has six nodes of 2 CPUs and 1000 MiB. node04 has 2 GPUs and maintenance in two hours, node05 is drained,
and node06 is reserved for bob. Everything else is full.
"""

from typing import NamedTuple

NAME = "staged"
GRES = ""
CONFIG = r"""/^NodeName=node0[12] /s/$/ Features=fast/
/^NodeName=node05 /s/$/ Features=rare/
$a PartitionName=closed Nodes=node01 State=DOWN DefaultTime=10
$a PartitionName=opsonly Nodes=node01 AllowAccounts=ops DefaultTime=10
$a PartitionName=qosonly Nodes=node01 AllowQos=wall,roomy DefaultTime=10 MaxTime=20
$a PartitionName=capped Nodes=node[01-03] QOS=cpujob DefaultTime=10 MaxTime=20
$a PartitionName=loose Nodes=node[01-03] QOS=roomy DefaultTime=10 MaxTime=20
$a PartitionName=lowered Nodes=node[01-03] DefaultTime=10 MaxTime=120
$a PartitionName=wide Nodes=node[01-03] MinNodes=2 DefaultTime=10 MaxTime=20
$a PartitionName=lean Nodes=node[01-03] MaxMemPerCPU=300 DefaultTime=10 MaxTime=20
$a PartitionName=club Nodes=node01 DefaultTime=10 MaxTime=20
$a PartitionName=billed Nodes=node[01-03] TRESBillingWeights=CPU=2,Mem=10G DefaultTime=10 MaxTime=20"""

ACCOUNTING = """sacctmgr -Qi <<END
add qos wall MaxWall=5
add qos cpujob MaxTRESPerJob=cpu=1
add qos roomy MaxTRESPerJob=cpu=4
add qos over MaxTRESPerJob=cpu=4 Flags=OverPartQOS
add qos cpuuser MaxTRESPerUser=cpu=2
add qos gpuuser MaxTRESPerUser=gres/gpu=1
add qos onejob MaxJobsPerUser=1
add qos grpcpu GrpTRES=cpu=2
add qos grpmem GrpTRES=mem=500
add qos nojobs GrpJobs=0
add qos mincpu MinTRESPerJob=cpu=2
add qos nodes
add qos minutes MaxTRESMinsPerJob=cpu=30
add qos billing MaxTRESPerJob=billing=5
add qos longer Flags=PartitionTimeLimit
add qos wider Flags=PartitionMaxNodes
add qos double LimitFactor=2
add qos later
add qos pair GrpTRES=cpu=3
add account parent GrpTRES=cpu=2
add account child parent=parent
add account maxcpu MaxTRESPerJob=cpu=1
add account maxwall MaxWall=5
add account nojobs MaxJobs=0
add account budget GrpTRESMins=cpu=5
add account spent GrpTRESMins=cpu=0
add account lone
add account thrifty MaxTRESPerJob=gres/gpu=1,mem=500
add user alice account=child,maxcpu,maxwall,nojobs,budget,spent
add user bob account=child,lone,thrifty
modify user alice set qos+=wall,cpujob,roomy,over,cpuuser,gpuuser,onejob,grpcpu,grpmem,nojobs,mincpu
modify user alice set qos+=nodes,minutes,billing,longer,wider,double,later,pair
modify user bob account=lone set qos=cpujob defaultqos=cpujob
modify user bob account=child set qos+=grpcpu
END"""

SCENE = """set -e
scontrol update NodeName=node05 State=DRAIN Reason='fan, OPS-7'
scontrol create ReservationName=upgrade StartTime=now+2hours Duration=60 Nodes=node04 Users=root Flags=MAINT
scontrol create ReservationName=bobs StartTime=now Duration=600 Nodes=node06 Users=bob
scontrol create ReservationName=class StartTime=now+5hours Duration=600 Nodes=node03 Users=alice
scontrol create ReservationName=demo StartTime=now+20hours Duration=60 Nodes=node03 Users=alice
script=false submit failed alice
export script='sleep 3000'
submit holder alice -q onejob -L matlab:1 -w node01
submit user_holder alice -q cpuuser -w node01
submit group_holder bob -q grpcpu -A child -w node02
submit throttled alice -a 1-3%1 -w node02 --wrap '[ $SLURM_ARRAY_TASK_ID != 1 ] || sleep 3000'
submit bobs_own bob --reservation=bobs -n2
"""
HOLDERS = ("holder", "user_holder", "group_holder", "bobs_own")
READY = "[ $(squeue -h -t R | wc -l) = 5 ] && [ $(squeue -h -t all -j {failed} -o %t) = F ]"
REFUSED = {"nodes_beyond_cluster", "cpus_beyond_cluster", "het_together_over"}  # at submission, by some versions
OTHER_QUESTIONS = ("alice", "", "{holder}", "{failed}", "{throttled}_2", "{het}+1")
# What the passing of time would do. Each is repeated until it succeeds.
LATER = [
    "scontrol delete ReservationName=bobs",
    "scancel {throttled}_1",
    "runuser -u alice -- scontrol update JobId={begin} StartTime=now",
    "scontrol delete ReservationName=upgrade",
    "scontrol update ReservationName=class StartTime=now Duration=600",
    "scontrol delete ReservationName=class",  # refused until its job has run
]


class Case(NamedTuple):
    name: str
    options: str | None  # None: submitted with the scene
    outlook: str
    cause: str  # "queue" stands for job.priority or job.resources
    user: str = "alice"
    then: str = ""  # run as root after the submission


CASES = [
    Case("plain", "", "waiting", "queue"),
    Case("whole_cluster", "-N4 -n8", "waiting", "queue"),
    # Partitions
    Case("time_at_limit", "-p short -t 30", "waiting", "queue"),
    Case("time_over", "-p short -t 31", "never", "partition-time-limit"),
    Case("time_over_everywhere", "-t 2-0", "never", "partition-time-limit", "bob"),
    Case("time_min", "-p short -t 60 --time-min=10", "waiting", "queue"),
    Case("time_lifted_by_qos", "-p short -t 60 -q longer", "waiting", "queue"),
    Case("time_set_by_admin", "-p short -t 20", "waiting", "queue", then="scontrol update JobId=$id TimeLimit=50"),
    Case("time_lowered", "-p lowered -t 90", "never", "partition-time-limit", then="scontrol update Partition=lowered MaxTime=20"),
    Case("time_in_one_of_two", "-p short,batch -t 60", "waiting", "queue"),
    Case("time_in_both", "-p short,capped -t 60", "never", "partition-time-limit"),
    Case("nodes_over", "-p short -N2", "never", "partition-node-limit"),
    Case("nodes_lifted_by_qos", "-p short -N2 -q wider", "waiting", "queue"),
    Case("tasks_fit_one_node", "-p short -n2", "waiting", "queue"),
    Case("nodes_under", "-p wide -N1", "never", "partition-node-limit"),
    Case("nodes_at_minimum", "-p wide -N2", "waiting", "queue"),
    Case("nodes_beyond_cluster", "-N7", "never", "partition-node-limit"),
    Case("cpus_beyond_cluster", "-n20", "never", "partition-node-limit"),
    Case("closed", "-p closed", "blocked", "partition-down"),
    Case("closed_and_open", "-p closed,batch", "waiting", "queue"),
    Case("account_shut_out", "-p opsonly", "never", "partition-access"),
    Case("account_admitted", "-p opsonly", "waiting", "queue", "oncall"),
    Case("qos_shut_out", "-p qosonly", "never", "partition-access"),
    Case("qos_admitted", "-p qosonly -q roomy", "waiting", "queue"),
    Case("group_admitted", "-p club", "waiting", "queue", "bob"),
    Case("group_shut_out", "-p club", "never", "partition-access", then="scontrol update Partition=club AllowGroups=bob"),
    # QOS limits
    Case("wall_at_limit", "-q wall -t 5", "waiting", "queue"),
    Case("wall_over", "-q wall -t 6", "never", "qos-limit"),
    Case("wall_set_by_admin", "-q wall -t 5", "waiting", "queue", then="scontrol update JobId=$id TimeLimit=50"),
    Case("wall_lowered", "-q later -t 50", "never", "qos-limit", then="sacctmgr -Qi modify qos later set MaxWall=20"),
    Case("cpus_at_limit", "-q cpujob -n1", "waiting", "queue"),
    Case("cpus_over", "-q cpujob -n2", "never", "qos-limit"),
    Case("cpus_over_only_qos", "-A lone -N2 -n4", "never", "qos-limit", "bob"),
    Case("cpus_per_task_over", "-A lone -c2", "never", "qos-limit", "bob"),
    Case("memory_adds_no_cpu", "-q cpujob -p lean --mem=300", "waiting", "queue"),
    Case("memory_adds_a_cpu", "-q cpujob -p lean --mem=301", "never", "qos-limit"),
    Case("exclusive_over", "-q cpujob --exclusive", "never", "qos-limit"),
    Case("user_cpus_in_use", "-q cpuuser -n2", "waiting", "qos-limit"),
    Case("user_cpus_over", "-q cpuuser -n3", "never", "qos-limit"),
    Case("user_jobs_in_use", "-q onejob", "waiting", "qos-limit"),
    Case("gpus_at_limit", "-q gpuuser --gres=gpu:1", "waiting", "queue"),
    Case("gpus_over", "-q gpuuser --gpus=2", "never", "qos-limit"),
    Case("group_cpus_in_use", "-q grpcpu -n2", "waiting", "qos-limit"),
    Case("group_cpus_over", "-q grpcpu -n3", "never", "qos-limit"),
    Case("memory_at_limit", "-q grpmem --mem=500", "waiting", "queue"),
    Case("memory_over_on_two", "-q grpmem -N2 --mem=300", "never", "qos-limit"),
    Case("no_jobs_allowed", "-q nojobs", "blocked", "qos-limit"),
    Case("minimum_met", "-q mincpu -n2", "waiting", "queue"),
    Case("minimum_missed", "-q mincpu -n1", "never", "qos-limit"),
    Case("minimum_met_by_exclusive", "-q mincpu --exclusive -x node04", "waiting", "queue"),
    Case("nodes_implied_over", "-q nodes -n3", "never", "qos-limit", then="sacctmgr -Qi modify qos nodes set MaxTRESPerJob=node=1"),
    Case("minutes_at_limit", "-q minutes -n2 -t 15", "waiting", "queue"),
    Case("minutes_cut_by_time_min", "-q minutes -n2 -t 60 --time-min=5", "waiting", "queue"),
    Case("minutes_over", "-q minutes -n2 -t 16", "never", "qos-limit"),
    Case("billing_at_limit", "-q billing -p billed --mem=400", "waiting", "queue"),
    Case("billing_over", "-q billing -p billed --mem=500", "never", "qos-limit"),
    Case("partition_qos_wins", "-p capped -q roomy -n2", "never", "qos-limit"),
    Case("partition_qos_overridden", "-p capped -q over -n2", "waiting", "queue"),
    Case("partition_qos_lifts", "-p loose -q cpujob -n2", "waiting", "queue"),
    # Association limits
    Case("parent_in_use", "-A child -n2", "waiting", "assoc-limit"),
    Case("parent_over", "-A child -n3", "never", "assoc-limit"),
    Case("inherited_over", "-A maxcpu -n2", "never", "assoc-limit"),
    Case("inherited_lifted_by_qos", "-A maxcpu -n2 -q roomy", "waiting", "queue"),
    Case("inherited_doubled", "-A maxcpu -n2 -q double", "waiting", "queue"),
    Case("inherited_doubled_over", "-A maxcpu -n3 -q double", "never", "assoc-limit"),
    Case("account_gpus_over", "-A thrifty --gpus=2", "never", "assoc-limit", "bob"),
    Case("account_gres_over", "-A thrifty --gres=gpu:2", "never", "assoc-limit", "bob"),
    Case("account_task_gpus_over", "-A thrifty -n1 -c2 --gpus-per-task=2", "never", "assoc-limit", "bob"),
    Case("account_gpu_memory_over", "-A thrifty --gpus=1 --mem-per-gpu=700", "never", "assoc-limit", "bob"),
    Case("account_cpu_memory_over", "-A thrifty -n2 --mem-per-cpu=300", "never", "assoc-limit", "bob"),
    Case("account_tasks_per_node_over", "-A thrifty -N3 --ntasks-per-node=2", "never", "assoc-limit", "bob"),
    Case("account_all_memory_over", "-A thrifty --mem=0", "never", "assoc-limit", "bob"),
    Case("account_wall_over", "-A maxwall -t 6", "never", "assoc-limit"),
    Case("account_no_jobs", "-A nojobs", "blocked", "assoc-limit"),
    Case("account_no_jobs_lifted", "-A nojobs -q onejob", "waiting", "qos-limit"),
    Case("budget_not_safe", "-A budget -t 10", "waiting", "queue"),
    Case("budget_spent", "-A spent", "blocked", "assoc-limit"),
    # Nodes and reservations
    Case("names_drained", "-w node05", "blocked", "nodes-unavailable"),
    Case("needs_drained", "-N6", "blocked", "nodes-unavailable"),
    Case("feature_on_drained", "-C rare", "blocked", "nodes-unavailable"),
    Case("feature_either", "-C 'rare|fast'", "waiting", "queue"),
    Case("excludes_the_rest", "-x node0[1-4,6]", "blocked", "nodes-unavailable"),
    Case("feature_not_in_partition", "-C fast", "never", "bad-constraints", then="as alice scontrol update JobId=$id Partition=gpu"),
    Case("gpu_not_in_partition", "--gres=gpu:1", "never", "bad-constraints", then="as alice scontrol update JobId=$id Partition=short"),
    Case("into_maintenance", "-p gpu -t 180", "waiting", "maintenance"),
    Case("before_maintenance", "-p gpu -t 30", "waiting", "queue"),
    Case("reservation_ahead", "--reservation=class", "waiting", "reservation"),
    Case("reservation_too_small", "--reservation=demo", "never", "reservation", then="as alice scontrol update JobId=$id NumNodes=2-2 NumTasks=2"),
    Case("licence_free", "-L matlab:1", "waiting", "queue"),
    Case("licence_in_use", "-L matlab:2", "waiting", "licenses"),
    # Holds and times
    Case("held", "-H", "blocked", "held"),
    Case("held_by_admin", "", "blocked", "held", then="scontrol hold $id"),
    Case("held_and_over", "-H -p short -t 60", "never", "partition-time-limit"),
    Case("begin", "--begin=now+3hours", "waiting", "begin-time"),
    # Dependencies
    Case("after_running", "-d afterany:$holder", "waiting", "dependency"),
    Case("after_waiting", "-d afterok:$plain", "waiting", "dependency"),
    Case("after_failed", "-d afterok:$failed", "never", "dependency-never"),
    Case("after_failed_on_purpose", "-d afternotok:$failed", "waiting", "queue"),
    Case("after_never", "-d afterok:$time_over", "never", "dependency-never"),
    Case("after_chain", "-d afterok:$after_never", "never", "dependency-never"),
    Case("after_held", "-d afterok:$held", "blocked", "dependency"),
    Case("after_either", '-d "afterok:$time_over?afterok:$plain"', "waiting", "dependency"),
    Case("after_both", "-d afterok:$plain,afterok:$failed", "never", "dependency-never"),
    Case("after_waiting_and_over", "-d afterok:$plain -q cpujob -n2", "never", "qos-limit"),
    Case("singleton", "-J held -d singleton", "blocked", "dependency"),
    # Arrays and heterogeneous jobs
    Case("throttled", None, "waiting", "array-limit"),
    Case("array", "-a 1-2", "waiting", "queue"),
    Case("array_over", "-a 1-2 -p short -t 60", "never", "partition-time-limit"),
    Case("array_task_held", "-a 1-2 -p short -t 20", "blocked", "held", then="scontrol uhold ${id}_2"),
    Case("after_array", "-d afterok:$array", "waiting", "dependency"),
    Case("after_array_over", "-d aftercorr:$array_over -a 1-2", "never", "dependency-never"),
    Case("het", "-n1 : -n1", "waiting", "queue"),
    Case("het_together_at_limit", "-q pair -n2 : -q pair -n1", "waiting", "queue"),
    Case("het_together_over", "-q pair -n2 : -q pair -n2", "never", "qos-limit"),
    Case("het_second_over", "-n1 : -p short -t 60 -n1", "never", "partition-time-limit"),
    # Text that looks like something else
    Case("hostile_name", "-p short -t 60 -J $'x|y Reason=None\\n   NumNodes=9-9 작업' --comment=$'a\\nJobId=1'", "never", "partition-time-limit"),
    Case("hostile_name_fine", "-J 'Reason=JobHeldAdmin TimeLimit=9-0' --comment='QOS=nojobs'", "waiting", "queue"),
]  # fmt: skip


def is_right(case, finding):
    causes = ("job.priority", "job.resources") if case.cause == "queue" else (f"job.{case.cause}",)
    return finding.outlook == case.outlook and finding.cause in causes

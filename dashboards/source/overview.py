"""The first dashboard to open: is it up, how fast is it, and what holds it back?"""

from grafana import dashboard, graph, stat, variable
from promql import percentiles, quantile, rate, series, total

GROUP = 'group=~"$group"'
OK = 'outcome="ok"'
PHASE = "job_phase_duration_seconds"
STORE = "store_operation_duration_seconds"
FIRING = (
    'ALERTS{alertname=~"Bucketworks.*", alertstate="firing", namespace=~"$namespace"}'
)
BUSY = rate("worker_task_duration_seconds_sum", by="worker")

STATE = [
    stat(
        "Coordinators",
        "Coordinators that answer Prometheus.",
        "none",
        f"count({series('workers')}) or vector(0)",
        ("red", 1, "green"),
    ),
    stat(
        "Workers",
        "Workers that can take work, for the coordinator that has fewest.",
        "none",
        f"min({series('workers')}) or vector(0)",
        ("red", 1, "green"),
    ),
    stat(
        "Alerts",
        "Alerts that are firing. The Alerts page of Prometheus names them.",
        "none",
        f"count({FIRING}) or vector(0)",
        ("green", 1, "red"),
    ),
    stat(
        "Success",
        "Jobs that succeed, leaving out bad input and those that clients cancel.",
        "percentunit",
        rate("jobs_total", OK)
        + " / "
        + rate("jobs_total", 'outcome=~"ok|failed|overloaded"'),
        ("red", 0.95, "green"),
    ),
    stat(
        "Points a second",
        "Terms of the MSMs that succeeded, in the chosen groups.",
        "short",
        rate("points_total", GROUP),
    ),
    stat(
        "Latency, p99",
        "From header to result, for jobs of every size that succeed.",
        "s",
        quantile(0.99, "job_duration_seconds"),
    ),
]

SPEED = [
    graph(
        "Points a second by group",
        "Terms of the MSMs that succeeded. A job counts when it ends.",
        "short",
        {"{{group}}": rate("points_total", GROUP, by="group") + " > 0"},
        stacked=True,
    ),
    graph(
        "Jobs a second by group",
        "Jobs that succeeded, by the group of their first MSM.",
        "reqps",
        {"{{group}}": rate("jobs_total", GROUP, OK, by="group") + " > 0"},
        stacked=True,
    ),
    graph(
        "Job latency",
        "From header to result, for jobs of every size and group that succeed.",
        "s",
        percentiles("job_duration_seconds"),
    ),
]

TIME = [
    graph(
        "Mean time by phase",
        "Admit waits for the store, receive for the client or for memory, "
        "and compute for the workers.",
        "s",
        {
            "{{phase}}": rate(f"{PHASE}_sum", by="phase")
            + " / "
            + rate(f"{PHASE}_count", by="phase")
        },
        stacked=True,
    ),
    graph(
        "Phase latency, p99",
        "Where the slowest jobs spend their time.",
        "s",
        {"{{phase}}": quantile(0.99, PHASE, by="phase")},
    ),
    graph(
        "Worker load",
        "Time in arithmetic. A mean near 100% calls for more workers; a wide gap means "
        "uneven shares. Small tasks run beside large ones, so it can pass 100%.",
        "percentunit",
        {"busiest": f"max({BUSY})", "mean": f"avg({BUSY})", "idlest": f"min({BUSY})"},
    ),
]

QUEUES = [
    graph(
        "Backlog",
        "How long the workers need for the tasks that the coordinators have given out.",
        "s",
        {"backlog": total(series("backlog_seconds"))},
    ),
    graph(
        "Jobs in progress",
        "Jobs and uploads on each coordinator. At --max-jobs it rejects or displaces one.",
        "none",
        {"{{instance}}": total(series("active_jobs"), by="instance")},
    ),
    graph(
        "Coordinator memory",
        "Scalars, one-shot bases and chunks, as a share of their three limits together. "
        "Jobs wait when any is full.",
        "percentunit",
        {
            "{{instance}}": f"{series('buffered_bytes')} / {series('buffer_limit_bytes')}"
        },
    ),
]

LABELS = [
    graph(
        "Use of the fleet",
        "Workers kept busy by each token label. Labels that all overload the fleet "
        "at one priority should be level.",
        "short",
        {
            "{{label}} {{priority}}": rate(
                "label_worker_seconds_total", by="label, priority"
            )
            + " > 0"
        },
        stacked=True,
    ),
    graph(
        "Jobs in progress by label",
        "Jobs and uploads, on all coordinators.",
        "none",
        {"{{label}}": total(series("label_active_jobs"), by="label")},
        stacked=True,
    ),
    graph(
        "Memory by label",
        "What each label's jobs and uploads hold, on all coordinators.",
        "bytes",
        {"{{label}}": total(series("label_buffered_bytes"), by="label")},
        stacked=True,
    ),
]

PRIORITIES = [
    graph(
        "Latency by priority, p99",
        "From header to result, for jobs of every size that succeed.",
        "s",
        {
            "{{priority}}": quantile(
                0.99, "priority_job_duration_seconds", by="priority"
            )
        },
    ),
    graph(
        "Waiting",
        "The mean number of requests that wait on a coordinator, for each kind of "
        "memory or for a turn at a worker. A wait counts when it ends.",
        "short",
        {
            "{{class}} {{resource}}": rate(
                "wait_duration_seconds_sum", by="class, resource"
            )
            + " > 0"
        },
    ),
    graph(
        "Turned away by label",
        "Jobs that were told to try again, and the jobs and uploads that were "
        "displaced by another label or priority.",
        "reqps",
        {
            "{{label}} overloaded": rate(
                "label_jobs_total", 'outcome="overloaded"', by="label"
            ),
            "{{label}} displaced": rate("label_displaced_total", by="label"),
        },
    ),
]

FAILURES = [
    graph(
        "Jobs without a result",
        "Refused is bad input, overloaded is a full queue, failed is the cluster's fault, "
        "and cancelled is a client that left. Each attempt of a client counts.",
        "reqps",
        {"{{outcome}}": rate("jobs_total", 'outcome!="ok"', by="outcome")},
    ),
    graph(
        "Task retries",
        "Calls to a worker that was full, failed, or was overtaken by another.",
        "reqps",
        {"{{outcome}}": rate("task_attempts_total", 'outcome!="ok"', by="outcome")},
    ),
    graph(
        "Audits",
        "Answers that a second worker checked. Any but agreed means a wrong one.",
        "reqps",
        {"{{outcome}}": rate("audits_total", by="outcome")},
    ),
    graph(
        "Failed lookups",
        "Lookups of a --worker host that found no address. The last answer is kept.",
        "ops",
        {"{{instance}}": rate("dns_failures_total", by="instance")},
    ),
    graph(
        "Refused tokens",
        "Calls with no token, with an unknown one, or with one whose role does not allow them.",
        "reqps",
        {"{{cause}}": rate("tokens_refused_total", by="cause")},
    ),
]

BASE_STORE = [
    graph(
        "Store calls",
        "The coordinators' calls to the base store. Jobs on warm bases make few.",
        "ops",
        {"{{outcome}}": rate(f"{STORE}_count", by="outcome")},
    ),
    graph(
        "Store latency",
        "The calls that succeeded. It delays uploads and the first job on a set.",
        "s",
        percentiles(STORE, OK),
    ),
]

LEASES = [
    graph(
        "Leased bytes",
        "What leased sets count against --lease-limit. At the limit, new ones are refused.",
        "bytes",
        {
            "leased": f"max({series('leased_bytes')})",
            "limit": f"min({series('lease_limit_bytes')})",
        },
    ),
    graph(
        "Leased sets",
        "Those in the store, with unfinished uploads.",
        "none",
        {"sets": f"max({series('leased_sets')})"},
    ),
    graph(
        "Leases collected",
        "Sets that went unused for --lease-time. A prover that comes back uploads again.",
        "ops",
        {"collected": rate("leases_collected_total")},
    ),
]

OVERVIEW = dashboard(
    "overview",
    "Bucketworks overview",
    "Is the cluster up, how fast is it, and what holds it back?",
    [
        variable("namespace", "bucketworks_workers"),
        variable("group", series("points_total")),
    ],
    [
        ("Is it up?", [STATE]),
        ("How fast is it?", [SPEED]),
        ("What is the bottleneck?", [TIME, QUEUES]),
        ("Who uses it?", [LABELS, PRIORITIES]),
        ("What goes wrong?", [FAILURES]),
        ("Base store", [BASE_STORE, LEASES]),
    ],
)

"""drover simulate and drover export."""

import csv
import json
from collections import Counter

import pytest
from harness import ROOT, execute, until_exists

TRACES = ROOT.parent / "shared/traces"
NODES = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,T4\nb,8000,1024,1,V100\n"
COLUMNS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"


@pytest.fixture
def simulate(tmp_path):
    def run(tasks, *flags, nodes=NODES, **options):
        (tmp_path / "n.csv").write_bytes(nodes.encode())
        (tmp_path / "t.csv").write_bytes(tasks.encode())
        files = ["--nodes", "n.csv", "--tasks", "t.csv", "-o", "json"]
        result = execute("drover", "simulate", *files, *flags, cwd=tmp_path, **options)
        return result.stderr if result.returncode else json.loads(result.stdout)

    return run


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")])
def test_the_fill_offers_tasks_in_order_and_drops_what_does_not_fit(simulate, tmp_path, saved):
    tasks = f"""{COLUMNS},gpu_spec
        half,1000,1,1,500,V100|A10
        pair,1000,1,2,1000,
        whole,1000,1,1,1000,
        "cpu, only",7000,1,0,0,
        rest,0,1,1,500,
    """
    summary = simulate(saved(tasks), "--fill", "--fit", "best", "--placements", "out.csv")
    assert summary["gpus_allocated_percent"] == 100
    written = (tmp_path / "out.csv").read_text()
    assert written == 'name,node,gpus\nhalf,b,0\npair,a,0|1\n"cpu, only",a,\nrest,b,0\n'


def test_every_bad_row_is_named_and_nothing_is_written(simulate, tmp_path):
    tasks = f"{COLUMNS}\nfine,1,1,1,1000\nx,many,1,1,1000\ny,1,1,2,500\nz,1,1\n"
    errors = simulate(tasks, "--fill", "--placements", "out.csv", check=False).splitlines()
    assert [line.split("t.csv:")[1][0] for line in errors] == ["3", "4", "5"]
    assert "cpu_milli" in errors[0] and "gpu_milli" in errors[1]
    assert not (tmp_path / "out.csv").exists()
    assert "creation_time" in simulate(tasks, check=False)


def test_a_replay_shows_what_another_configuration_would_do(simulate, tmp_path):
    tasks = f"""{COLUMNS},creation_time,deletion_time,priority,preemptible,user
        long,0,0,2,1000,0,3600,90,true,ann
        urgent,0,0,2,1000,600,1200,1,false,bob
    """
    (tmp_path / "m.yaml").write_text("resource_manager: {scheduler: {type: priority}}")
    patient = simulate(tasks, "--config", "m.yaml")
    assert (patient["preemptions"], patient["longest_wait_seconds"]) == (0, 3000)
    (tmp_path / "m.yaml").write_text(
        "resource_manager: {scheduler: {type: priority, preemption: true}}"
    )
    eager = simulate(tasks, "--config", "m.yaml")
    assert (eager["preemptions"], eager["longest_wait_seconds"]) == (1, 0)
    assert eager["utilisation_percent"] == patient["utilisation_percent"] == 66.667
    assert eager["fairness_among_users"] > patient["fairness_among_users"]


def test_a_clusters_history_replays_as_it_happened(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    cluster.add_agent("one", cpu_slots=2, labels={"rack": "r1"})
    cluster.add_agent("two", cpu_slots=2, resources={"rdma": 1})
    jobs = [
        cluster.submit(until_exists(tmp_path / "go"), "--slots", 2, "--replicas", 2),
        cluster.submit("true", "--node-selector", "rack=r1"),
        cluster.submit("true", "--slots", 0.5, "--resource", "rdma=1"),
    ]
    (tmp_path / "go").touch()
    cluster.complete(*jobs)
    files = ["--nodes", tmp_path / "n.csv", "--tasks", tmp_path / "t.csv"]
    cluster.cli("export", *files)
    summary = cluster.json("simulate", *files, "--placements", tmp_path / "out.csv")
    assert summary["jobs_run"] == 3 and summary["median_wait_seconds"] > 0
    assert [(row["name"], row["node"]) for row in read_rows(tmp_path / "out.csv")] == [
        (ref, attempt["agent"]) for ref in jobs for attempt in cluster.show(ref)["attempts"]
    ]


@pytest.mark.skipif(not TRACES.exists(), reason="the public trace is not beside the checkout")
@pytest.mark.parametrize("fit", ["best", "packed"])
def test_placements_on_a_public_trace_overdraw_nothing(tmp_path, fit):
    files = TRACES / "openb_node_list_gpu_node.csv", TRACES / "openb_pod_list_gpuspec33.csv"
    flags = ["--fill", "--fit", fit, "--placements", tmp_path / "out.csv"]
    execute("drover", "simulate", "--nodes", files[0], "--tasks", files[1], *flags)
    nodes = {row["sn"]: row for row in read_rows(files[0])}
    tasks = {row["name"]: row for row in read_rows(files[1])}
    used = Counter()
    for row in read_rows(tmp_path / "out.csv"):
        node, task = nodes[row["node"]], tasks[row["name"]]
        gpus = {int(index) for index in row["gpus"].split("|") if index}
        assert len(gpus) == int(task["num_gpu"]) and gpus <= set(range(int(node["gpu"])))
        assert not task["gpu_spec"] or node["model"] in task["gpu_spec"].split("|")
        for key in ["cpu_milli", "memory_mib", *gpus]:
            used[node["sn"], key] += int(task.get(key, task["gpu_milli"]))
            assert used[node["sn"], key] <= int(node.get(key, 1000))
    assert len(used) > 6000


@pytest.mark.parametrize(
    "saved",
    [
        str.upper,
        lambda text: text.replace(",", ";").replace("100", "100,0"),
        lambda text: text.replace(",", "\t"),
        lambda text: "Jobs of March, by user,,\n,,,\n" + text.replace("_", " "),
        lambda text: "sep=;\n" + text.replace(",", ";").replace("\n", ";\r\n"),
    ],
)
def test_a_trace_as_people_save_it_needs_only_the_columns_in_use(simulate, saved):
    tasks = "num_gpu,creation_time,deletion_time\n2,0,100\n1,10,20\n"
    summary = simulate(saved(tasks), nodes=saved("gpu\n2\n"))
    assert (summary["jobs_run"], summary["mean_delay_seconds"]) == (2, 45)
    assert [(size["name"], size["mean_delay_seconds"]) for size in summary["sizes"]] == [
        ("1 GPU", 90),
        ("2 GPUs", 0),
    ]


def test_compare_gives_a_row_for_each_setting_and_delay_includes_preemption(simulate, tmp_path):
    tasks = "num_gpu,creation_time,deletion_time,stop_time\n2,0,9000,30\n2,3000,3100,30\n"
    (tmp_path / "m.yaml").write_text("resource_manager: {scheduler: {type: round_robin}}")
    settings = ["m.yaml", "shortest_first", "shortest_first,min_run_time=1h"]
    rows = simulate(tasks, "--preemptible", "--compare", *settings)
    assert [(row["name"], row["mean_delay_seconds"]) for row in rows] == list(
        zip(settings, [3000, (30 + 130) / 2, (630 + 130) / 2], strict=True)
    )
    capped = simulate(tasks, "--compare", "fair_share, per_user.cap=1")
    assert capped[0]["jobs_run"] == 0
    assert "would overwrite" in simulate(tasks, "--placements", "t.csv", check=False)
    assert "fair_share" in simulate(tasks, "--compare", "fairshare", check=False)


@pytest.mark.full
@pytest.mark.skipif(not TRACES.exists(), reason="the public trace is not beside the checkout")
@pytest.mark.parametrize("flags, most", [([], [11000, 7000]), (["--preemptible"], [2000, 800])])
def test_simulated_delays_on_a_public_trace_are_within_their_targets(flags, most):
    files = ["--nodes", TRACES / "philly_nodes.csv", "--tasks", TRACES / "philly_jobs.csv"]
    compared = [*flags, "-o", "json", "--compare", "fair_share", "shortest_first"]
    rows = json.loads(execute("drover", "simulate", *files, *compared).stdout)
    for row, target in zip(rows, most, strict=True):
        assert row["jobs_run"] == 82247 and row["mean_delay_seconds"] <= target
        assert row["longest_delay_seconds"] <= 7 * 86400 and row["fairness_among_users"] >= 0.9

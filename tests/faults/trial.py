"""One run, inside its namespaces: load and faults, then calm, then the verdict."""

import collections
import json
import time
from concurrent.futures import ThreadPoolExecutor

import vitals
from checker import check
from evidence import gather
from faults import Injector
from harness import PATIENCE, wait_until
from lab import AGENTS, Lab
from load import Load
from plants import PLANTS


def storm(lab, load, options):
    """Returns the faults, and the vitals of every second."""
    injector = Injector(lab, options.seed, soak=bool(options.soak))
    samples = []
    end = time.monotonic() + (60 * options.soak if options.soak else 60 + 10 * options.faults)
    with ThreadPoolExecutor(len(injector.series) + 2) as threads:
        tasks = [threads.submit(injector.work, series) for series in injector.series]
        tasks += [threads.submit(load.submit), threads.submit(load.ask)]
        try:
            while time.monotonic() < end and (options.soak or len(injector.done) < options.faults):
                time.sleep(1)
                samples.append(vitals.measure(lab))
                for task in filter(lambda task: task.done(), tasks):
                    task.result()
        finally:
            injector.over.set()
            load.over.set()
    for task in tasks:
        task.result()
    return injector.done, samples


def await_calm(lab, load):
    """What does not come is for the checker to name."""
    load.pause_cron()
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        agents = load.call("ListAgents").agents
        well = all(agent.state == 1 and not agent.info.trouble for agent in agents)
        if well and not load.unfinished(load.call) and not lab.leftovers():
            return
        time.sleep(0.5)


def summarize(facts):
    kinds = collections.Counter(fault["kind"] for fault in facts["faults"])
    ends = collections.Counter(a["reason"] for job in facts["jobs"] for a in job["attempts"])
    print(f"{kinds.total()} faults:", dict(kinds.most_common()))
    print(f"{len(facts['jobs'])} jobs, and {ends.total()} attempts:", dict(ends.most_common()))
    print(sum(run["lines"] for run in facts["runs"]), "lines of output")


def run_trial(options):
    lab = Lab(options.folder, options.cgroup)
    try:
        lab.start()
        load = Load(lab, options.seed)
        wait_until(lambda: len(load.call("ListAgents").agents) == len(AGENTS), "the agents")
        prefixes = [lab.task_prefix(name) for name in AGENTS]
        (options.folder / "cgroups").write_text(" ".join(prefixes))
        for name in options.plant:
            PLANTS[name](lab)
        faults, samples = storm(lab, load, options)
        await_calm(lab, load)
        facts = gather(lab, load, faults)
    finally:
        lab.stop()
    (options.folder / "facts.json").write_text(json.dumps(facts))
    summarize(facts)
    violations = check(facts)
    if options.soak:
        trends = vitals.trends(samples)
        for (name, measure), medians in trends.items():
            print(f"{name} {measure}:", *(f"{median:.1f}" for median in medians))
        if grown := vitals.growth(trends):
            violations["all_stays_flat"] = grown
    for rule, found in violations.items():
        print(f"VIOLATED {rule}, {len(found)} times:", *found[:5], sep="\n  ")
    print(f"{sum(map(len, violations.values()))} violations; see {options.folder}")
    return 1 if violations else 0

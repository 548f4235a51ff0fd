"""What goes wrong. Each host has its own seeded series of faults, so those of several overlap."""

import contextlib
import random
import signal
import threading
import time

from hosts import CLIENTS
from lab import AGENTS, ENGINES, MASTERS, RECONNECT_WAIT

COMMITTING = "application_name LIKE 'drover-leader-%' AND query LIKE '%WITH fence%'"
# Ends the leader's session while it works on a batch, if it does within two seconds.
END_MID_COMMIT = f"""DO $$ BEGIN
  WHILE clock_timestamp() < now() + interval '2 s' LOOP
    PERFORM pg_stat_clear_snapshot();
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'active' AND {COMMITTING};
    EXIT WHEN FOUND;
    PERFORM pg_sleep(0.0005);
  END LOOP; END $$"""


def uptime():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Faults:
    """Each fault is a generator that yields while it lasts."""

    def __init__(self, lab, name, seed, soak):
        self.lab = lab
        self.soak = soak
        self.name = name
        self.host = lab.hosts[name]
        self.service = lab.services[name]
        self.dice = random.Random(f"{seed} {name}")

    def kill(self):
        with self.service.down(signal.SIGKILL, children=self.name == "db"):
            yield

    def stop(self):
        with self.service.down(signal.SIGINT):
            yield

    def freeze(self):
        with self.service.frozen(children=self.name == "db"):
            yield

    def partition(self):
        """From some of its peers, in one direction or in both."""
        if self.name in MASTERS:
            groups = [["db"], ["db"], [], ["db", *AGENTS]]
        else:
            groups = [MASTERS, MASTERS, MASTERS, [self.dice.choice(MASTERS)]]
        peers = [self.lab.hosts[name] for name in self.dice.choice(groups)]
        sources = ", ".join([peer.address for peer in peers] or [CLIENTS])
        ways = self.dice.choice(["in", "out", "in out", "in out"]) if peers else "in"
        with contextlib.ExitStack() as rules:
            if "in" in ways:
                rules.enter_context(self.host.filtering("own", f"ip saddr {{ {sources} }} drop"))
            for peer in peers if "out" in ways else []:
                rule = f"ip saddr {self.host.address} drop"
                rules.enter_context(peer.filtering(f"from_{self.name}", rule))
            yield

    def full_disk(self):
        with self.host.full_disk():
            yield

    def clock_jump(self):
        """It stays. Certificates allow for an hour."""
        self.lab.clocks[self.name].set(self.dice.randint(-1500, 1500))
        yield

    def lost_answer(self):
        """The database carries statements out, and their answers meet a reset."""
        rule = "tcp sport 5432 meta length > 60 reject with tcp reset"
        with contextlib.ExitStack() as rules:
            for name in MASTERS:
                rules.enter_context(self.lab.hosts[name].filtering("answers", rule))
            time.sleep(0.5)
        yield

    def cut_commit(self):
        self.lab.sql(END_MID_COMMIT)
        yield

    def backend_crash(self):
        if children := self.service.children():
            self.service.send(signal.SIGKILL, [max(children)])
        yield

    def docker_restart(self):
        engine = self.lab.services[f"{self.name}-docker"]
        self.lab.restarted_engines.add(self.name)
        with engine.down(self.dice.choice([signal.SIGTERM, signal.SIGKILL])):
            yield
        self.lab.await_engine(self.name)

    def docker_freeze(self):
        with self.lab.services[f"{self.name}-docker"].frozen():
            yield

    def kinds(self):
        """In a soak, no process ends."""
        if self.name == "db":
            kinds = "kill stop freeze partition full_disk full_disk backend_crash"
            return [] if self.soak else kinds.split() + ["lost_answer", "cut_commit"] * 2
        if self.name in MASTERS:
            ending = ["kill", "stop", "freeze", "partition", "partition"]
            return ["clock_jump"] + ([] if self.soak else ending)
        kinds = ["freeze", "partition", "full_disk", "clock_jump"]
        kinds += [] if self.soak else ["kill", "kill", "stop"]
        if self.name in ENGINES:
            kinds += ([] if self.soak else ["docker_restart"]) + ["docker_freeze"]
        return kinds

    def inject(self, kind):
        # One in ten outlasts the agents' wait, or for the others the leader's lease.
        seconds = self.dice.uniform(0, 3)
        if self.dice.random() < 0.1:
            seconds += RECONNECT_WAIT + 10 if self.name in AGENTS else 6
        began = uptime()
        for _ in getattr(self, kind)():
            if kind not in ("clock_jump", "lost_answer", "cut_commit", "backend_crash"):
                time.sleep(seconds)
        return {"host": self.name, "kind": kind, "began": began, "ended": uptime()}


class Injector:
    def __init__(self, lab, seed, soak):
        self.series = [Faults(lab, name, seed, soak) for name in lab.hosts]
        self.done = []
        self.over = threading.Event()

    def work(self, faults):
        """For a thread. The kinds come in rounds, so that even a short run has most of them."""
        pause = (4, 6) if faults.name in AGENTS else (5, 13)
        while kinds := faults.kinds():
            for kind in faults.dice.sample(kinds, len(kinds)):
                if self.over.wait(faults.dice.uniform(*pause)):
                    return
                self.done.append(faults.inject(kind))

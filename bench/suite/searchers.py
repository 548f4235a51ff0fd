"""The best value that tpe finds, beside Optuna's default sampler and random search."""

import json
import math
import statistics
import subprocess
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import optuna
import yaml
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from .tools import BIN

Point = dict[str, Any]
SEEDS = range(20)


@dataclass
class Problem:
    # As in an experiment file.
    space: dict[str, Any]
    loss: Callable[[Point], float]
    trials: int = 100


def box(bounds: Sequence[tuple[float, float]], loss: Callable[[list[float]], float]) -> Problem:
    space = {
        f"x{i}": {"type": "double", "minval": low, "maxval": high}
        for i, (low, high) in enumerate(bounds)
    }
    return Problem(space, lambda point: loss([point[name] for name in space]))


def branin(x: list[float]) -> float:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10


def hartmann(x: list[float]) -> float:
    wells: list[tuple[float, list[float], list[int]]] = [
        (1.0, [10, 3, 17, 3.5, 1.7, 8], [1312, 1696, 5569, 124, 8283, 5886]),
        (1.2, [0.05, 10, 17, 0.1, 8, 14], [2329, 4135, 8307, 3736, 1004, 9991]),
        (3.0, [3, 3.5, 1.7, 10, 17, 8], [2348, 1451, 3522, 2883, 3047, 6650]),
        (3.2, [17, 8, 0.05, 10, 0.1, 14], [4047, 8828, 8732, 5743, 1091, 381]),
    ]
    return -sum(
        depth
        * math.exp(-sum(a * (v - p / 1e4) ** 2 for a, p, v in zip(scales, center, x, strict=True)))
        for depth, scales, center in wells
    )


def rosenbrock(x: list[float]) -> float:
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:], strict=False))


def ackley(x: list[float]) -> float:
    funnel = -20 * math.exp(-0.2 * math.sqrt(statistics.fmean(v * v for v in x)))
    return funnel - math.exp(statistics.fmean(math.cos(2 * math.pi * v) for v in x)) + 20 + math.e


def rastrigin(x: list[float]) -> float:
    return sum(10 + v * v - 10 * math.cos(2 * math.pi * v) for v in x)


def styblinski_tang(x: list[float]) -> float:
    return sum(v**4 - 16 * v * v + 5 * v for v in x) / 2


def griewank(x: list[float]) -> float:
    ripple = math.prod(math.cos(v / math.sqrt(i + 1)) for i, v in enumerate(x))
    return 1 + sum(v * v for v in x) / 4000 - ripple


def digits() -> Problem:
    """The example's space and model, and its error at its first validation."""
    file = yaml.safe_load((BIN.parents[1] / "examples/digits/search.yaml").read_text())
    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)

    def error(point: Point) -> float:
        model = MLPClassifier(
            [point["hidden_units"]],
            point["activation"],
            alpha=point["weight_decay"],
            learning_rate_init=point["learning_rate"],
            batch_size=16,
            max_iter=4,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):
            return 1 - float(model.fit(train_x, train_y).score(test_x, test_y))

    return Problem({k: v for k, v in file["hyperparameters"].items() if k != "epochs"}, error, 40)


PROBLEMS = {
    "Branin, 2": box([(-5, 10), (0, 15)], branin),
    "Rosenbrock, 4": box([(-5, 10)] * 4, rosenbrock),
    "Rastrigin, 4": box([(-5.12, 5.12)] * 4, rastrigin),
    "Ackley, 5": box([(-32.768, 32.768)] * 5, ackley),
    "Styblinski-Tang, 5": box([(-5, 5)] * 5, styblinski_tang),
    "Hartmann, 6": box([(0, 1)] * 6, hartmann),
    "Griewank, 10": box([(-600, 600)] * 10, griewank),
    "Digits, 4": digits(),
}


def best_of(
    problem: Problem,
    at_once: int,
    ask: Callable[[], tuple[int, Point]],
    tell: Callable[[int, float], object],
) -> float:
    """Trials end in the order in which they began."""
    running: deque[tuple[int, Point]] = deque()
    best = math.inf
    for finished in range(problem.trials):
        while len(running) < min(at_once, problem.trials - finished):
            running.append(ask())
        number, point = running.popleft()
        tell(number, value := problem.loss(point))
        best = min(best, value)
    return best


def with_drover(problem: Problem, name: str, at_once: int, seed: int) -> float:
    searcher = {
        "name": name,
        "metric": "loss",
        "max_trials": problem.trials,
        "max_concurrent_trials": at_once,
    }
    file = {"entrypoint": "true", "hyperparameters": problem.space, "searcher": searcher}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BIN / "drover-bench", "search"], text=True, **pipes) as server:

        def send(request: Point) -> None:
            print(json.dumps(request), file=server.stdin, flush=True)

        def ask() -> tuple[int, Point]:
            send({})
            assert server.stdout
            trial = json.loads(server.stdout.readline())
            return trial["number"], trial["hparams"]

        send(file | {"reproducibility": {"experiment_seed": seed}})
        best = best_of(
            problem, at_once, ask, lambda number, value: send({"number": number, "value": value})
        )
        server.communicate()
        return best


def distribution(axis: Point) -> Any:
    kinds = optuna.distributions
    if axis["type"] == "categorical":
        return kinds.CategoricalDistribution(axis["vals"])
    ends = axis["minval"], axis["maxval"]
    if axis["type"] == "log":
        return kinds.FloatDistribution(*(axis["base"] ** end for end in ends), log=True)
    return (kinds.IntDistribution if axis["type"] == "int" else kinds.FloatDistribution)(*ends)


def with_optuna(problem: Problem, at_once: int, seed: int) -> float:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def ask() -> tuple[int, Point]:
        trial = study.ask({name: distribution(axis) for name, axis in problem.space.items()})
        return trial.number, trial.params

    return best_of(problem, at_once, ask, study.tell)


def search(title: str, method: str, at_once: int, seed: int) -> float:
    if method == "optuna":
        return with_optuna(PROBLEMS[title], at_once, seed)
    return with_drover(PROBLEMS[title], method, at_once, seed)


def report() -> None:
    columns = [("random", 1), ("tpe", 1), ("optuna", 1), ("tpe", 8), ("optuna", 8)]
    print(
        "| Function, dimensions | Random | `tpe` | Optuna | `tpe`, 8 at once | Optuna, 8 at once |"
    )
    print("|---" * 6 + "|")
    with ProcessPoolExecutor() as pool:
        for title in PROBLEMS:
            runs = [[pool.submit(search, title, *each, seed) for seed in SEEDS] for each in columns]
            medians = [statistics.median(run.result() for run in column) for column in runs]
            print(f"| {title} |", " | ".join(f"{each:.4g}" for each in medians), "|", flush=True)

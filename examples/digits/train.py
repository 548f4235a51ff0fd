"""Trains a small network on scikit-learn's handwritten digits, as one trial of a search.

It uses no Drover library: variables say what to do, and a file takes the results.
"""

import json
import os
import pickle
import signal
import threading
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

EPOCHS_PER_VALIDATION = 4


def report(**line: object) -> None:
    with open(os.environ["DROVER_REPORT"], "a") as file:
        print(json.dumps(line), file=file)


def save(model: MLPClassifier, epoch: int) -> None:
    folder = Path(os.environ["DROVER_CHECKPOINT_DIR"]) / f"epoch-{epoch}"
    folder.mkdir()
    (folder / "model.pickle").write_bytes(pickle.dumps((model, epoch)))
    report(step=epoch, checkpoint=folder.name)


def main() -> None:
    stop_requested = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_requested.set())

    hparams = json.loads(os.environ["DROVER_HPARAMS"])
    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)

    if latest := os.environ.get("DROVER_LATEST_CHECKPOINT"):
        model, done = pickle.loads((Path(latest) / "model.pickle").read_bytes())
        print(f"resuming after epoch {done}")
    else:
        done = 0
        model = MLPClassifier(
            hidden_layer_sizes=[hparams["hidden_units"]],
            activation=hparams["activation"],
            alpha=hparams["weight_decay"],
            learning_rate_init=hparams["learning_rate"],
            batch_size=16,
            random_state=int(os.environ["DROVER_SEED"]),
        )

    for epoch in range(done + 1, hparams["epochs"] + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        report(step=epoch, training={"loss": model.loss_})
        validates = epoch % EPOCHS_PER_VALIDATION == 0
        if validates:
            accuracy = model.score(test_x, test_y)
            print(f"epoch {epoch}: loss {model.loss_:.4f}, accuracy {accuracy:.4f}")
            report(step=epoch, validation={"accuracy": accuracy, "epoch": epoch})
        stopping = stop_requested.is_set()
        if validates or stopping:
            save(model, epoch)
        if stopping:
            return


if __name__ == "__main__":
    main()

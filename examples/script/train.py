"""Trains a small network on scikit-learn's handwritten digits."""

import argparse
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def save(value: object, name: str) -> None:
    Path("partial").write_bytes(pickle.dumps(value))
    Path("partial").replace(name)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--layers", type=int, default=2)
parser.add_argument("--epochs", type=int, default=30)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
train_x, val_x, train_y, val_y = train_test_split(images / 16, labels, random_state=0)

model = MLPClassifier([32] * args.layers, learning_rate_init=args.lr, batch_size=16, random_state=0)
done, best = 0, float("inf")
if Path("last.pickle").exists():
    model, done, best = pickle.loads(Path("last.pickle").read_bytes())
    print(f"resuming after epoch {done}")

for epoch in range(done + 1, args.epochs + 1):
    model.partial_fit(train_x, train_y, classes=range(10))
    val_loss = log_loss(val_y, model.predict_proba(val_x))
    if val_loss < best:
        best = val_loss
        save(model, "best.pickle")
    save((model, epoch, best), "last.pickle")
    print(f"epoch {epoch}: loss={model.loss_:.4f} val_loss={val_loss:.4f}")

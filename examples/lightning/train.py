"""Trains a small network on scikit-learn's handwritten digits, with Lightning."""

import argparse
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

Batch = tuple[torch.Tensor, torch.Tensor]


class Classifier(L.LightningModule):  # type: ignore[misc]
    def __init__(self, lr: float, width: int) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
        )

    def training_step(self, batch: Batch) -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch: Batch) -> None:
        self.log("val_loss", torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()

    L.seed_everything(0)
    images, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
    train, val = random_split(digits, [0.75, 0.25])

    best = ModelCheckpoint("checkpoints", "best", monitor="val_loss", enable_version_counter=False)
    last = ModelCheckpoint("checkpoints", "last", enable_version_counter=False)
    resume = Path("checkpoints/last.ckpt")
    L.Trainer(max_epochs=args.epochs, callbacks=[best, last]).fit(
        Classifier(args.lr, args.width),
        DataLoader(train, batch_size=16, shuffle=True),
        DataLoader(val, batch_size=256),
        ckpt_path=resume if resume.exists() else None,
    )


if __name__ == "__main__":
    main()

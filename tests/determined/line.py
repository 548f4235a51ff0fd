"""A PyTorchTrial that learns y = 3x."""

import torch
from determined import pytorch


class Line(pytorch.PyTorchTrial):
    def __init__(self, context):
        self.context = context
        self.model = context.wrap_model(torch.nn.Linear(1, 1))
        self.optimizer = context.wrap_optimizer(torch.optim.SGD(self.model.parameters(), lr=0.3))

    def build_training_data_loader(self):
        x = torch.linspace(-1, 1, 16).unsqueeze(1)
        size = self.context.get_per_slot_batch_size()
        return pytorch.DataLoader(torch.utils.data.TensorDataset(x, 3 * x), batch_size=size)

    build_validation_data_loader = build_training_data_loader

    def evaluate_batch(self, batch):
        return {"loss": torch.nn.functional.mse_loss(self.model(batch[0]), batch[1])}

    def train_batch(self, batch, epoch_idx, batch_idx):
        metrics = self.evaluate_batch(batch)
        self.context.backward(metrics["loss"])
        self.context.step_optimizer(self.optimizer)
        return metrics

"""Trains a small language model on the bytes of a text, with Hugging Face's Trainer."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

LENGTH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="the default is Python's language reference")
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()

    set_seed(0)
    text = args.text.read_bytes() if args.text else "\n".join(topics.values()).encode()
    passages = torch.tensor(list(text)).unfold(0, LENGTH, LENGTH)
    examples = [{"input_ids": each, "labels": each} for each in passages]
    config = GPT2Config(
        vocab_size=256,
        n_positions=LENGTH,
        n_embd=64,
        n_head=2,
        n_layer=args.layers,
        bos_token_id=0,
        eos_token_id=0,
    )

    trainer = Trainer(
        GPT2LMHeadModel(config),
        TrainingArguments(
            "outputs",
            learning_rate=args.lr,
            max_steps=args.steps,
            logging_steps=10,
            eval_strategy="steps",
            eval_steps=20,
            save_steps=20,
            save_total_limit=2,
            load_best_model_at_end=True,
            report_to="tensorboard",
        ),
        train_dataset=examples[64:],
        eval_dataset=examples[:64],
    )
    # This file is written last, so a checkpoint that was interrupted lacks it.
    whole = [str(each.parent) for each in Path("outputs").glob("checkpoint-*/trainer_state.json")]
    trainer.train(max(whole, key=lambda name: int(name.split("-")[-1]), default=None))
    trainer.save_model("best")


if __name__ == "__main__":
    main()

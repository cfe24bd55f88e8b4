"""Train, test or predict: `python train.py data=seq2seq`. See docs/configuration.md."""

from lit_batching.cli.main import main

if __name__ == "__main__":
    main()

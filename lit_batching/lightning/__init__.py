"""The DataModules, and everything that depends on how a Trainer works."""

"""Which examples form which batch: a pure function of sizes, options, seed and epoch."""

"""What a batch is made of, and the one collator that pads, packs or fills it."""

"""From row numbers to a batch's arrays: padded, nested, packed or filled."""

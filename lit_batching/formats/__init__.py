"""Files to Arrow columns, with line numbers. One module a format."""

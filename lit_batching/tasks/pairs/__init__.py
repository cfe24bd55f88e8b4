"""What every task that maps one sequence to another shares."""

"""What a fit says in words: its report, the flags on its readings, and where to measure next."""

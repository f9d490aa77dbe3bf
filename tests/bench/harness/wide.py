"""Prints 600,000 lines of 20 words, drawn evenly from 3 million."""

import random

if __name__ == "__main__":
    draw = random.Random(1).randrange
    for _ in range(600_000):
        print(" ".join(f"w{draw(3_000_000):x}" for _ in range(20)))

"""A quick run tries fewer generated cases than a thorough one."""

import math
import random

from hypothesis import settings


def examples(thorough):
    """How many random examples to try: this many in a thorough run, and fewer in a quick one."""
    return math.ceil(
        thorough * settings().max_examples / settings.get_profile("thorough").max_examples
    )


def sampled(cases, seed=0):
    """All of them in a thorough run, and the same few in every quick one."""
    return random.Random(seed).sample(cases, examples(len(cases)))

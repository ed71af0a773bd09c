"""Finding what an agent produced, and showing it to judges."""

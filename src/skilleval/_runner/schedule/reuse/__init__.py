"""Taking over the attempts of earlier runs: indexing them, finding the runs, picking attempts and copying them."""

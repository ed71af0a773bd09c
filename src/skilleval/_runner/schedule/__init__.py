"""The second stage: decide which job runs next, grade its attempts and write the results."""

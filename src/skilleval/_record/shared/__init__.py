"""Runs in shared storage. Everything here blocks.

<store>/<run-id>/             the run's folder. Its manifest.json is written last, and says which files count
<store>/<run-id>/.upload/     during an upload: who makes it, and the files that will replace others
<store>/.live/                a file for each run that is under way
"""

"""Running agents on a Ray cluster. The driver is the process that holds the Runner, and it alone has the record."""

"""Our messages to the user. They go to standard error; standard output is for results."""

import logging

log = logging.getLogger("trainyard")

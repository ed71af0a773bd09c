"""The library's one logger. It writes at INFO and DEBUG only, so it is silent until the host asks for those."""

import logging

logger = logging.getLogger("skilleval")

"""Preloaded by local workers. A heartbeat that is under way when they close would end a good job with a traceback."""

import logging

logging.getLogger("distributed.worker").addFilter(lambda record: "during heartbeat" not in str(record.msg))

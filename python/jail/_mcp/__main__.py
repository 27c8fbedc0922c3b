"""Runs `jail-mcp` from a checkout."""

import sys

from . import main

sys.exit(main())

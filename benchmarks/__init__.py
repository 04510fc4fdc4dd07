"""The measurements behind docs/results.md. Run them from the checkout as `python -m benchmarks NAME`."""

import rolecall  # noqa: F401  (disables ONNX Runtime's telemetry before anything imports it)

"""How each packaged model is rebuilt. Run each from the checkout as `python -m training.NAME`."""

import rolecall  # noqa: F401  (turns off ONNX Runtime's telemetry before anything imports it)

"""An exported model as an ONNX file, with its preprocessing inside. It needs the `onnx` extra."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it once, as it is imported

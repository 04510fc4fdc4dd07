"""Creating ONNX Runtime sessions."""

from pathlib import Path

import onnxruntime

from rolecall.errors import ModelError

GPU = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"

onnxruntime.disable_telemetry_events()  # for a program that imported ONNX Runtime before Rolecall


def is_gpu_usable() -> bool:
    """Return whether onnxruntime-gpu is installed and can create a CUDA session."""
    if GPU not in onnxruntime.get_available_providers():
        return False
    from onnx import TensorProto, helper

    onnxruntime.preload_dlls()
    values = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", values[0], values[1])
    probe = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    # Without a GPU or its libraries, ONNX Runtime falls back to the CPU, where the int8 graphs are faster.
    return GPU in onnxruntime.InferenceSession(probe.SerializeToString(), providers=[GPU, _CPU]).get_providers()


def create_session_options(threads: int) -> onnxruntime.SessionOptions:
    """Return quiet, non-spinning options with `threads` intra-op threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # windows differ in length, and each length would cache a plan
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def load_session(path: Path, threads: int, *, gpu: bool = False) -> onnxruntime.InferenceSession:
    """Load the converted graph at `path` with `threads` intra-op threads. Raises ModelError if it is corrupt."""
    options = create_session_options(threads)
    if not gpu:  # conversion has already optimised it
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(path, options, [GPU, _CPU] if gpu else [_CPU])
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = " ".join(str(error).split())[-200:]
        raise ModelError(f"{path}: cannot be loaded ({cause}); delete its directory to convert it again") from error

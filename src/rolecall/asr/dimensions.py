"""The frame rate and tensor sizes of Parakeet TDT 0.6b, which the compiled decoder is also built for."""

FRAME_SECONDS = 0.08
MAX_FRAMES = 400
"""The longest window that the graphs accept."""
ENCODER_DIM = 1024
HEAD_COUNT = 8
BLOCK_COUNT = 24
LOWER_BLOCK_COUNT = 6
"""The lower blocks feed the speaker embeddings, so they are never adapted."""
JOINT_DIM = 640
PREDICTOR_LAYER_COUNT = 2
STATE_DIM = (1 + 2 * PREDICTOR_LAYER_COUNT) * JOINT_DIM
"""A predictor state: its output, then each LSTM layer's hidden and cell vectors."""
DURATION_COUNT = 5
"""A decoding step advances by 0 to 4 frames."""

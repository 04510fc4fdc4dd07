"""Fine-tuning: small per-voice adapters in the encoder's upper blocks, trained as a noisy student.

Only `student` and `quantization` import PyTorch, and transcription does not import this package.
"""
